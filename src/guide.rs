//! The manual.
//!
//! Begin with the [`readme`], which shows how to add the crate to a project. [`moving`] takes a
//! controller over step by step, and [`concepts`] defines the words. The other pages are for looking
//! things up.

// A page links to another by a reference, as in `[events][reading#events]`, and defines that
// reference at its end as a relative path, which is what a git host needs. `guide/links.md` defines
// the same references for rustdoc. It goes before each page, since the first definition wins.
// `tests/architecture` checks the pages and that file, and can write the file anew.

macro_rules! pages {
    ($($name:ident $path:literal)*) => {$(
        // Without the links in front, a failing example is reported at its own page and line.
        #[cfg_attr(not(doctest), doc = include_str!("guide/links.md"))]
        #[doc = include_str!(concat!("../", $path))]
        pub mod $name {}
    )*};
}

pages! {
    benchmarks "docs/benchmarks.md"
    changelog "docs/changelog.md"
    client "docs/client.md"
    concepts "docs/concepts.md"
    connections "docs/connections.md"
    controller_runtime "docs/controller-runtime.md"
    controllers "docs/controllers.md"
    design "DESIGN.md"
    every_kind "docs/every-kind.md"
    memory "docs/memory.md"
    metrics "docs/metrics.md"
    moving "docs/moving.md"
    operating "docs/operating.md"
    operator "docs/operator.md"
    reading "docs/reading.md"
    readme "README.md"
    replicas "docs/replicas.md"
    rules "docs/rules.md"
    testing "docs/testing.md"
    writes "docs/writes.md"
}

/// The example programs and other files that the manual links to.
// Cargo builds these itself, so they are not doc tests as well.
#[cfg(not(doctest))]
pub mod files {
    macro_rules! files {
        ($($name:ident $language:literal $path:literal)*) => {$(
            #[doc = concat!("The file `", $path, "`.\n\n`````", $language)]
            #[doc = include_str!(concat!("../", $path))]
            #[doc = "`````"]
            pub mod $name {}
        )*};
    }

    files! {
        examples_copier "rust" "examples/copier.rs"
        examples_enrich "rust" "examples/enrich.rs"
        examples_operator_app "rust" "examples/operator/app.rs"
        examples_operator_children "rust" "examples/operator/children.rs"
        examples_operator_deployment_yaml "yaml" "examples/operator/deployment.yaml"
        examples_operator_main "rust" "examples/operator/main.rs"
        examples_operator_reconcile "rust" "examples/operator/reconcile.rs"
        examples_operator_setup "rust" "examples/operator/setup.rs"
        examples_operator_tests "rust" "examples/operator/tests.rs"
    }
}
