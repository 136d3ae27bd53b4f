//! The usual mistakes, with the messages that they get.

#[test]
fn mistakes_are_explained_at_their_token() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/ui/fail_*.rs");
    // A passing case makes trybuild build instead of check, which constant assertions need.
    cases.pass("tests/ui/front_door.rs");
}
