//! A kernel's machine code, as cuobjdump lists it.

#![allow(dead_code, reason = "each test uses a part")]

/// One instruction, from lines such as `/*0120*/ @!P0 LDG.E.128 R4, [R2.64] ; /* 0x… */`.
#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    pub address: u64,
    pub is_predicated: bool,
    /// The opcode and its modifiers.
    pub mnemonic: &'a str,
    pub operands: &'a str,
    /// The cycles that ptxas has the warp wait before it issues the next.
    pub stall: u32,
}

/// The instructions of the kernel called `name`.
pub fn instructions<'a>(listing: &'a str, name: &str) -> Vec<Instruction<'a>> {
    let heading = format!("Function : {name}");
    let lines = listing.lines().skip_while(|line| !line.ends_with(&heading)).skip(1);
    let own = lines.map(str::trim_ascii_start).take_while(|line| !line.starts_with("Function"));
    let encoded: Vec<_> = own.filter(|line| line.starts_with("/*")).collect();
    let parse = |lines: &[&'a str]| Instruction::parse(lines[0], lines[1]);
    encoded.chunks_exact(2).map(|lines| parse(lines).expect("cuobjdump keeps its format")).collect()
}

impl<'a> Instruction<'a> {
    /// The second line is the upper half of the encoding, whose bits 41 to 44 are the stall.
    fn parse(first: &'a str, second: &str) -> Option<Self> {
        let (address, text) = first.strip_prefix("/*")?.split_once("*/")?;
        let text = text.split_once(';')?.0.trim_ascii();
        let is_predicated = text.starts_with('@');
        let text = if is_predicated { text.split_once(' ')?.1 } else { text };
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
        let upper = hexadecimal(second.split(' ').nth(1)?)?;
        let (address, stall) = (u64::from_str_radix(address, 16).ok()?, (upper >> 41 & 15) as u32);
        Some(Self { address, is_predicated, mnemonic, operands, stall })
    }

    pub fn opcode(&self) -> &'a str {
        self.mnemonic.split('.').next().unwrap_or_default()
    }

    /// Whether it has the opcode and all the modifiers of `pattern`, such as `LDG.128`.
    pub fn is(&self, pattern: &str) -> bool {
        let mut parts = pattern.split('.');
        parts.next() == Some(self.opcode())
            && parts.all(|part| self.mnemonic.split('.').any(|own| own == part))
    }

    /// Where it may jump to. ptxas writes some long jumps as calls that never return.
    pub fn target(&self) -> Option<u64> {
        let jumps = matches!(self.opcode(), "BRA" | "CALL");
        hexadecimal(self.operands.rsplit(' ').next().filter(|_| jumps)?)
    }

    /// Whether the next instruction in the listing may follow it.
    pub fn falls_through(&self) -> bool {
        let has_condition =
            self.is_predicated || self.opcode() == "BRA" && self.operands.contains(',');
        has_condition || !matches!(self.opcode(), "BRA" | "BRX" | "EXIT" | "RET")
    }

    /// The bytes that it moves for each thread, if it is a load or a store.
    pub fn bytes(&self) -> usize {
        let size = |modifier| match modifier {
            "U16" => Some(2),
            "64" => Some(8),
            "128" => Some(16),
            _ => None,
        };
        self.mnemonic.split('.').find_map(size).unwrap_or(4)
    }
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}
