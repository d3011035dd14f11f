//! An einsum on a gradient tape: the network is one step, and what is done with its value is another.

use num_complex::Complex64;

use super::notation;
use super::raw::{Pattern, RawEinsum};
use crate::api::gradient::is_recorded;
use crate::api::gradient::rules::call;
use crate::api::gradient::rules::network::{self, Network};
use crate::call::{Call, ONE, ZERO};
use crate::graph::NetworkPullback;
use crate::lower::operand::{Output, RawTensor, RawView, Slot};
use crate::lower::{Operation, check_options};
use crate::vocabulary::layout::Modes;
use crate::{Precision, Result, Unary};

impl RawEinsum<'_> {
    pub fn is_recorded(&self, output: Option<Slot<'_>>) -> bool {
        is_recorded(self.operands.iter().map(RawView::slot).chain(self.addend).chain(output))
    }

    pub fn record_new(&self) -> Result<RawTensor> {
        let (beta, mut value) = (self.beta_for(false)?, self.record_value()?);
        if let Some(addend) = self.addend.filter(|_| beta != ZERO) {
            call::write(&Call::add(beta, addend, ONE), value.output())?;
        }
        self.record_activation(value.output()).map(|()| value)
    }

    /// As [`write`](Self::write).
    pub fn record_write(
        &self,
        beta: Complex64,
        mut output: Output<'_>,
        is_labelled: bool,
    ) -> Result<()> {
        if self.addend.is_some() || beta == ZERO {
            return network::assign(self.record_new()?, ZERO, output, is_labelled);
        }
        let value = self.record_value()?;
        check_options([self.element; 4], Precision::Full, self.activation)?;
        network::assign(value, beta, output.reborrow(), is_labelled)?;
        self.record_activation(output)
    }

    /// The backward pass of a dense network.
    pub fn pullback(&self) -> Result<NetworkPullback> {
        let quick = self.quick(None)?;
        Ok(quick.pullback(self.dataflow(quick)?))
    }

    /// `alpha` times the network.
    fn record_value(&self) -> Result<RawTensor> {
        network::record(&self.operands, |operands| {
            let (beta, addend, activation) = Default::default();
            let plain = RawEinsum { operands, beta, addend, activation, ..self.clone() };
            let quick = plain.quick(None)?;
            if plain.operands.first().is_some_and(|first| first.blocks.is_some()) {
                let value = plain.to_tensor()?;
                return Ok((value, Network::Blocks(self.labels()?, self.alpha, quick.manner)));
            }
            let (value, pullback) = quick.run_for_pullback(plain.dataflow(quick)?)?;
            Ok((value, Network::Dense(pullback)))
        })
    }

    fn record_activation(&self, output: Output<'_>) -> Result<()> {
        match check_options([self.element; 4], Precision::Full, self.activation)? {
            Unary::Identity => Ok(()),
            function => {
                call::write(&Call::new(Operation::map(function), [None; 3], [ONE; 3]), output)
            }
        }
    }

    /// The labels by which each block-sparse operand is contracted.
    fn labels(&self) -> Result<Vec<Modes>> {
        let own = self.operands.iter().map(|operand| operand.slot().modes());
        let Pattern::Expression(text) = self.pattern else {
            return Ok(own.map(Into::into).collect());
        };
        let shapes = Vec::from_iter(own.map(|modes| vec![1; modes.len()]));
        let (terms, _) =
            notation::resolve(text, &Vec::from_iter(shapes.iter().map(Vec::as_slice)))?;
        Ok(terms.into_iter().map(|term| term.modes).collect())
    }
}
