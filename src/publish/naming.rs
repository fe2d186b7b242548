//! The name of a bundle's file inside a paper or a crate.

use crate::formats::pdf::ENDING;

/// Even at four bytes a letter, this fits a file system's limit of 255.
const LONGEST: usize = 60;

/// Readers save the file under this name, so it holds nothing that a path or a shell would act on.
pub fn file_name(bundle: &str) -> String {
    let plain = |letter: char| if letter.is_alphanumeric() || "-_.".contains(letter) { letter } else { '_' };
    let stem: String = bundle.chars().take(LONGEST).map(plain).collect();
    let stem = stem.trim_start_matches(['.', '-']);
    format!("{}{ENDING}", if stem.is_empty() { "bundle" } else { stem })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bundle_gets_a_name_that_can_be_saved_and_typed() {
        let names = ["train.py", "größe", "../a $b", "-rf", ".."].map(file_name);
        assert_eq!(names, ["train.py.evarc", "größe.evarc", "_a__b.evarc", "rf.evarc", "bundle.evarc"]);
        assert!(file_name(&"𠮷".repeat(100)).len() <= 255);
    }
}
