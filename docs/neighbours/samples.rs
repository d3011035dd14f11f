#![doc = include_str!("../other-crates.md")]
