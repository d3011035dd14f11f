//! The command line of the examples on spin chains.

/// The values of `--sites N` and `--bond D`, or these defaults.
pub fn sites_and_bond(sites: usize, bond: usize) -> Result<(usize, usize), String> {
    parse(std::env::args().skip(1), sites, bond)
}

/// As [`sites_and_bond`], and whether there is `--symmetric`.
pub fn sites_bond_and_symmetry(sites: usize, bond: usize) -> Result<(usize, usize, bool), String> {
    let (flags, others): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|it| it == "--symmetric");
    parse(others.into_iter(), sites, bond).map(|(sites, bond)| (sites, bond, !flags.is_empty()))
}

fn parse(
    mut arguments: impl Iterator<Item = String>,
    mut sites: usize,
    mut bond: usize,
) -> Result<(usize, usize), String> {
    while let Some(option) = arguments.next() {
        let (target, least) = match option.as_str() {
            "--sites" => (&mut sites, 2),
            "--bond" => (&mut bond, 1),
            _ => return Err(format!("{option} is not an option of this example")),
        };
        let number = arguments.next().and_then(|text| text.parse().ok());
        let number = number.filter(|&number| number >= least);
        *target = number.ok_or(format!("{option} needs a whole number from {least} on"))?;
    }
    Ok((sites, bond))
}
