//! The usual mistakes, with the messages that they get.

#[test]
#[allow(unsafe_code)]
fn mistakes_are_explained_at_their_token() {
    // trybuild compiles every dependency again. Unoptimised, that takes a third of the time, and
    // the front door then runs as it does in a user's debug build.
    // SAFETY: this is the only test of its program, so no other thread reads the environment.
    unsafe { std::env::set_var("CARGO_ENCODED_RUSTFLAGS", "-Copt-level=0\x1f-Adead_code") };
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/ui/fail_*.rs");
    cases.pass("tests/ui/front_door.rs");
}
