//! The command line of the examples on spin chains.

/// The values of `--sites N` and `--bond D`, or these defaults.
pub fn sites_and_bond(mut sites: usize, mut bond: usize) -> Result<(usize, usize), String> {
    let mut arguments = std::env::args().skip(1);
    while let Some(option) = arguments.next() {
        let (target, least) = match option.as_str() {
            "--sites" => (&mut sites, 2),
            "--bond" => (&mut bond, 1),
            _ => return Err(format!("{option} is neither --sites nor --bond")),
        };
        let number = arguments.next().and_then(|text| text.parse().ok());
        let number = number.filter(|&number| number >= least);
        *target = number.ok_or(format!("{option} needs a whole number from {least} on"))?;
    }
    Ok((sites, bond))
}
