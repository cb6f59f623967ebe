//! The manual.
//!
//! Begin with the [`readme`], which shows how to add the crate to a project. [`rules`] says how to
//! choose what is cached, [`reading`] how to read it, and [`controllers`] how to reconcile it. The
//! other pages are for looking things up.

// A page links to another by a reference, as in `[events][reading#events]`, and defines that
// reference at its end as a relative path, which is what a git host needs. `guide/links.md` defines
// the same references for rustdoc. It goes before each page, since the first definition wins.
// `tests/architecture.rs` checks the pages and that file, and can write the file anew.

macro_rules! pages {
    ($($name:ident $path:literal)*) => {$(
        #[doc = include_str!("guide/links.md")]
        #[doc = include_str!(concat!("../", $path))]
        pub mod $name {}
    )*};
}

pages! {
    benchmarks "docs/benchmarks.md"
    client "docs/client.md"
    connections "docs/connections.md"
    controller_runtime "docs/controller-runtime.md"
    controllers "docs/controllers.md"
    design "DESIGN.md"
    metrics "docs/metrics.md"
    operating "docs/operating.md"
    protobuf "docs/protobuf.md"
    reading "docs/reading.md"
    readme "README.md"
    replicas "docs/replicas.md"
    rules "docs/rules.md"
    testing "docs/testing.md"
    writes "docs/writes.md"
}

/// The source of the example programs that the manual links to.
// Cargo builds them as examples, so they are not doc tests as well.
#[cfg(not(doctest))]
pub mod examples {
    macro_rules! programs {
        ($($name:ident [$($path:literal)*])*) => {$(
            #[doc = concat!("The source of the example `", stringify!($name), "`.")]
            $(
                #[doc = concat!("# `examples/", $path, "`\n`````rust")]
                #[doc = include_str!(concat!("../examples/", $path))]
                #[doc = "`````"]
            )*
            pub mod $name {}
        )*};
    }

    programs! {
        copier ["copier.rs"]
    }
}
