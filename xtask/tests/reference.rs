//! The reference cases kept in the project.

use serde_json::{Value, json};
use xtask::conformance::{check_case, check_directory};

fn cases() -> std::path::PathBuf {
    xtask::shell::root().join("xtask/reference/cases")
}

#[test]
fn every_reference_case_passes() {
    let tally = check_directory(&cases(), &[]).unwrap();
    assert!(tally.passed > 0 && tally.failed == 0, "{tally:?}");
}

#[test]
fn wrong_numbers_and_unknown_names_fail() {
    let text = std::fs::read_to_string(cases().join("kernel_rbf/ard.json")).unwrap();
    let spoil = |change: fn(&mut Value)| {
        let mut case: Value = serde_json::from_str(&text).unwrap();
        change(&mut case);
        check_case(case).is_err()
    };
    assert!(!spoil(|_| {}));
    assert!(spoil(|case| case["expect"]["diag"][0] = json!(1.000_001)));
    assert!(spoil(|case| case["expect"]["diag"] = json!([1.0])));
    assert!(spoil(|case| case["expect"]["surprise"] = json!(0.0)));
    assert!(spoil(|case| case["family"] = json!("kernel_surprise")));
}
