//! What is measured: each section is a server with a workload, and the cases that run against it.

use std::time::Duration;

use crate::feed::Change;
use crate::in_use::PODS_PER_WIDGET;
use crate::load::{Load, OBJECTS_PER_KIND, namespaces};
use crate::protocol::Contender::{self, *};
use crate::protocol::{Command, Job, Kind};
use crate::tenants::SELECTED;
use crate::workload::{self, HOME_NAMESPACE, MANAGED, PER_NAMESPACE};

pub struct Section {
    pub name: &'static str,
    /// The number of objects or namespaces that the targets speak of.
    pub size: usize,
    /// What a real server is loaded with. Without one, each run gets a loopback server.
    pub load: Option<Load>,
    pub cases: fn(usize) -> Vec<Case>,
}

/// One script, which each contender follows in a process of its own.
pub struct Case {
    pub name: &'static str,
    pub title: &'static str,
    /// How many objects the cache must hold at the end.
    pub objects: usize,
    pub job: Job,
    /// Whether its loopback server has a namespace for each object, and not the generator's Pods.
    pub has_tenants: bool,
    /// Whether all contenders run at once, and only once. That is for a case that takes long, and
    /// times nothing.
    pub is_side_by_side: bool,
    /// Who runs unless others are asked for.
    pub contenders: &'static [Contender],
    /// Who can run.
    pub able: &'static [Contender],
    /// Each step's figures are recorded as `name.figure`.
    pub steps: Vec<(&'static str, Step)>,
}

pub enum Step {
    Ask(Command),
    /// Makes a change this many times, and waits until the contender shows it.
    Follow(Change, usize),
    /// Makes a change behind a 410, and waits until the contender shows it.
    Relist(Change),
    /// Makes a change this many times, and goes on.
    Start(Change, usize),
    /// Sends events of Namespaces that stay out of the selection, and waits until the contender idles.
    RelabelUnselected,
    /// Moves Namespaces into and out of the selection, and waits until the contender shows it.
    ShiftSelection,
    /// Has the contender list all objects again and again, with one change between.
    Rescans,
    /// Takes the contender through ten minutes of a controller's reads.
    Steady,
    /// Creates and deletes a large Secret in each of the job's namespaces.
    PassLargeSecrets,
    /// Creates this many large Secrets, and waits until the contender holds them.
    Flood(usize),
    /// Deletes them again.
    Drain(usize),
    /// Changes some Secrets that are read, and waits until reconciles have seen this many versions.
    Rotate(usize),
    /// Gives some parents their references to Secrets, or takes them away, and goes on.
    Refer(bool),
    /// Waits until the server has this many watches of single Secrets.
    AwaitWatches(usize),
    /// Registers an APIService that does not answer, or takes it away, and goes on.
    DeadApi(bool),
    Wait(Duration),
    /// Syncs a second process of the same contender.
    Fresh,
}

const ALL: &[Contender] = &[
    KubeCache,
    KubeCacheDecoded,
    KubeRuntime,
    KubeRuntimeTuned,
    ControllerRuntime,
    ControllerRuntimeTuned,
];
const RUST: &[Contender] = &[KubeCache, KubeCacheDecoded, KubeRuntime, KubeRuntimeTuned];
/// As they come and without managedFields, but for controller-runtime's deep copies.
const IN_USE: &[Contender] = &[
    KubeCache,
    KubeCacheTuned,
    KubeRuntime,
    KubeRuntimeTuned,
    ControllerRuntimeTuned,
];
pub const TUNED: &[Contender] = &[KubeCache, KubeRuntimeTuned, ControllerRuntimeTuned];
const OURS: &[Contender] = &[KubeCache, KubeCacheDecoded];

/// How many Widgets are cached beside the Pods, for the mapper to scan.
pub const MAPPED_WIDGETS: usize = 1000;
/// A relist finds one Pod in this many changed.
pub const RELIST_CHANGES_ONE_IN: usize = 100;

const RELIST: (&str, Step) = (
    "relist",
    Step::Relist(Change::Restart {
        first: 0,
        every: RELIST_CHANGES_ONE_IN,
    }),
);
const EVENTS: (&str, Step) = ("events", Step::Follow(Change::RESTART_ALL, 1));

impl Case {
    pub fn new(name: &'static str, title: &'static str, objects: usize) -> Self {
        let steps = vec![("sync", Step::Ask(Command::Sync))];
        Self {
            name,
            title,
            objects,
            job: Job::default(),
            has_tenants: false,
            is_side_by_side: false,
            contenders: ALL,
            able: ALL,
            steps,
        }
    }

    pub fn job(mut self, edit: impl FnOnce(&mut Job)) -> Self {
        edit(&mut self.job);
        self
    }

    fn of(self, kind: Kind) -> Self {
        self.job(|job| job.kind = kind)
    }

    pub fn only(self, able: &'static [Contender]) -> Self {
        Self {
            able,
            contenders: able,
            ..self
        }
    }

    fn usually(self, contenders: &'static [Contender]) -> Self {
        Self { contenders, ..self }
    }

    /// No peer can run it, and kube-cache runs with its default storage unless asked otherwise.
    fn ours(self) -> Self {
        self.only(OURS).usually(&[KubeCache])
    }

    /// kube-cache alone, with its streaming lists turned off.
    fn paged(self) -> Self {
        self.ours().job(|job| job.paged = true)
    }

    pub fn then(mut self, step: (&'static str, Step)) -> Self {
        self.steps.push(step);
        self
    }

    fn ask(self, name: &'static str, command: Command) -> Self {
        self.then((name, Step::Ask(command)))
    }

    fn read(self) -> Self {
        self.ask("read", Command::Read)
            .ask("health", Command::Health)
    }
}

pub const SECTIONS: &[Section] = &[
    Section {
        name: "pods",
        size: 10_000,
        load: Some(Load::Pods),
        cases: pods,
    },
    Section {
        name: "busy",
        size: 10_000,
        load: Some(Load::Pods),
        cases: busy,
    },
    Section {
        name: "streaming",
        size: 2_000,
        load: Some(Load::Pods),
        cases: |size| {
            vec![
                Case::new("streaming", "Pods, streaming list", size)
                    .job(|job| job.streaming = true),
            ]
        },
    },
    Section {
        name: "unrelated",
        size: 2_000,
        load: Some(Load::UnrelatedPods),
        cases: |size| vec![Case::new("unrelated", "Pods that share no workload", size).read()],
    },
    Section {
        name: "configmaps",
        size: 5_000,
        load: Some(Load::ConfigMaps),
        cases: config_maps,
    },
    Section {
        name: "secrets",
        size: 5_000,
        load: Some(Load::Secrets),
        cases: |size| {
            vec![
                Case::new("secrets", "Secrets of 3,072 random bytes", size)
                    .of(Kind::Secrets)
                    .read(),
            ]
        },
    },
    Section {
        name: "operator",
        size: 30_000,
        load: Some(Load::Operator),
        cases: crate::operator::cases,
    },
    Section {
        name: "children",
        size: 10_000,
        load: Some(Load::Children),
        cases: crate::operator::children_cases,
    },
    Section {
        name: "flood",
        size: 1_000,
        load: Some(Load::Nothing),
        cases: flood,
    },
    Section {
        name: "lists",
        size: 30_000,
        load: None,
        cases: lists,
    },
    Section {
        name: "widgets",
        size: 2_000,
        load: Some(Load::Widgets),
        cases: |size| {
            vec![
                Case::new("widgets", "custom resources", size)
                    .of(Kind::Widgets)
                    .read(),
                Case::new("widgets-paged", "custom resources, in pages", size)
                    .of(Kind::Widgets)
                    .paged(),
            ]
        },
    },
    Section {
        name: "in-use",
        size: 10_000,
        load: Some(Load::PodsAndLargeWidgets),
        cases: in_use,
    },
    Section {
        name: "kinds",
        size: 100,
        load: Some(Load::Kinds),
        cases: many_kinds,
    },
    Section {
        name: "every-kind",
        size: 100_000,
        load: Some(Load::EveryKind),
        cases: crate::every_kind::cases,
    },
    Section {
        name: "tree",
        size: 10_000,
        load: Some(Load::EveryKind),
        cases: crate::every_kind::tree_cases,
    },
    Section {
        name: "idle",
        size: 10_000,
        load: Some(Load::EveryKind),
        cases: crate::every_kind::idle_cases,
    },
    Section {
        name: "first-row",
        size: 10_000,
        load: Some(Load::Pods),
        cases: |size| {
            let case = Case::new("first-row", "Pods, shown as they arrive", size);
            let steps = vec![("sync", Step::Ask(Command::SyncShowingRows))];
            vec![Case {
                steps,
                ..case.only(&[KubeCache, KubeRuntimeTuned])
            }]
        },
    },
    Section {
        name: "namespaces",
        size: 1_000,
        load: Some(Load::Namespaces),
        cases: many_namespaces,
    },
    Section {
        name: "scope",
        size: 3_000,
        load: None,
        cases: changes_of_scope,
    },
    Section {
        name: "events",
        size: 10_000,
        load: None,
        cases: events,
    },
    Section {
        name: "churn",
        size: 10_000,
        load: None,
        cases: churn,
    },
    Section {
        name: "reads",
        size: 10_000,
        load: None,
        cases: reads,
    },
    Section {
        name: "burst",
        size: 100_000,
        load: None,
        cases: burst,
    },
    Section {
        name: "queue",
        size: 100_000,
        load: None,
        cases: crate::queue::cases,
    },
    Section {
        name: "client",
        size: 100_000,
        load: None,
        cases: crate::cached_client::cases,
    },
    Section {
        name: "shards",
        size: 100_000,
        load: None,
        cases: crate::shards::cases,
    },
    Section {
        name: "large",
        size: 100_000,
        load: None,
        cases: |size| {
            let case = Case::new("large", "Pods", size).only(RUST);
            vec![
                case.usually(&[KubeCache, KubeRuntimeTuned])
                    .ask("iterate", Command::Iterate),
            ]
        },
    },
    Section {
        name: "million",
        size: 1_000_000,
        load: None,
        cases: |size| vec![Case::new("million", "Pods", size).usually(&[KubeCache])],
    },
];

fn pods(size: usize) -> Vec<Case> {
    let controller = Case::new("controller", "Pods under a controller", size)
        .only(RUST)
        .usually(&[KubeCache, KubeRuntimeTuned]);
    vec![
        Case::new("pods", "Pods", size)
            .read()
            .ask("scan", Command::Scan),
        Case::new(
            "pods-apart",
            "Pods, a watch for each 100 in a namespace",
            size,
        )
        .usually(TUNED)
        .job(|job| job.namespaces = namespaces(size.div_ceil(PER_NAMESPACE))),
        Case::new("pods-paged", "Pods, in pages", size).paged(),
        Case::new("pods-http1", "Pods, with kube's HTTP/1.1 client", size)
            .ours()
            .job(|job| job.http1 = true),
        Case {
            steps: vec![("control", Step::Ask(Command::Control(size)))],
            ..controller
        },
    ]
}

fn busy(size: usize) -> Vec<Case> {
    let case = |name, title| {
        let case = Case::new(name, title, size).only(RUST);
        case.usually(&[KubeCache, KubeRuntimeTuned])
            .job(|job| job.busy = true)
    };
    vec![
        case("busy", "Pods, beside 32 busy tasks"),
        case("busy-paged", "Pods, the same in pages").job(|job| job.paged = true),
        case(
            "busy-http1",
            "Pods, the same in pages with kube's HTTP/1.1 client",
        )
        .job(|job| (job.paged, job.http1) = (true, true)),
    ]
}

fn flood(size: usize) -> Vec<Case> {
    let case = |name, title, on_demand| {
        Case::new(name, title, 0)
            .of(Kind::Secrets)
            .only(&[KubeCache])
            .job(|job| (job.simulated_clock, job.on_demand) = (true, on_demand))
            .then(("full", Step::Flood(size)))
            .then(("drained", Step::Drain(size)))
            .ask("later", Command::Pass(120))
    };
    vec![
        case("flood-whole", "Secrets, then a flood of large ones", false),
        case("flood-on-demand", "Secrets, the same on demand", true),
    ]
}

fn lists(size: usize) -> Vec<Case> {
    let case = |name, title, count, at_once| {
        Case::new(name, title, size)
            .only(&[KubeCache])
            .job(|job| job.simulated_clock = true)
            .ask("full", Command::Lists { count, at_once })
            .ask("later", Command::Pass(120))
    };
    vec![
        case("lists-one", "Pods, listed once", 1, false),
        case("lists-in-turn", "Pods, ten lists in turn", 10, false),
        case("lists-at-once", "Pods, ten lists at once", 10, true),
    ]
}

fn in_use(size: usize) -> Vec<Case> {
    let case = |name, title, count| {
        Case::new(name, title, count)
            .only(IN_USE)
            .job(|job| job.simulated_clock = true)
    };
    let rescans = |case: Case| {
        case.then(("rescan", Step::Rescans))
            .ask("health", Command::Health)
            .ask("later", Command::Pass(120))
    };
    let widgets = "custom resources of 50 records, listed again and again";
    vec![
        rescans(case("rescan-pods", "Pods, listed again and again", size)),
        rescans(case("rescan-widgets", widgets, size / PODS_PER_WIDGET).of(Kind::Widgets)),
        case(
            "steady",
            "Pods and those custom resources, ten minutes of a controller",
            size,
        )
        .usually(&[
            KubeCache,
            KubeCacheTuned,
            KubeRuntimeTuned,
            ControllerRuntimeTuned,
        ])
        .job(|job| job.widgets = true)
        .then(("steady", Step::Steady))
        .ask("health", Command::Health),
    ]
}

fn many_kinds(size: usize) -> Vec<Case> {
    let case = Case {
        steps: vec![("sync", Step::Ask(Command::SyncKinds(size)))],
        ..Case::new(
            "kinds",
            "custom resources, three to a kind",
            size * OBJECTS_PER_KIND,
        )
    };
    vec![
        case.usually(TUNED)
            .job(|job| job.brief_pool = true)
            .ask("rest", Command::Rest)
            .ask("health", Command::Health),
    ]
}

fn config_maps(size: usize) -> Vec<Case> {
    let title = "ConfigMaps: one namespace in full and 5% of the rest";
    let headline = |name, title| {
        Case::new(name, title, workload::headline_count(size))
            .of(Kind::ConfigMaps)
            .job(|job| {
                job.namespaces = vec![HOME_NAMESPACE.into()];
                job.elsewhere = Some(MANAGED.into());
            })
    };
    vec![
        Case::new("configmaps", "ConfigMaps", size)
            .of(Kind::ConfigMaps)
            .read(),
        headline("headline", title).read(),
        headline("headline-alone", "of those, each in a program of its own")
            .only(TUNED)
            .job(|job| (job.alone, job.uncounted) = (true, true)),
    ]
}

fn many_namespaces(size: usize) -> Vec<Case> {
    let covering = |name, title, count| {
        Case::new(name, title, count)
            .of(Kind::ConfigMaps)
            .job(|job| job.namespaces = namespaces(count))
    };
    let each = |name, count| {
        let case = covering(name, "namespaces, a watch for each", count);
        case.usually(TUNED).ask("health", Command::Health)
    };
    let single = |case: Case| case.ours().job(|job| job.single_watch = true);
    let come_and_go = |name, title| {
        let case = covering(name, title, 1).ours();
        case.job(|job| job.brief_pool = true)
            .ask("before", Command::Rest)
            .ask("added", Command::Cover(namespaces(size)))
            .ask("removed", Command::Cover(namespaces(1)))
            .ask("after", Command::Rest)
    };
    let buffers = |name, title| {
        let case = Case::new(name, title, 0).of(Kind::Secrets);
        case.ours()
            .job(|job| job.namespaces = namespaces(100))
            .then(("passed", Step::PassLargeSecrets))
            .then(("later", Step::Wait(Duration::from_secs(11))))
    };
    vec![
        each("each-few", size.div_ceil(10)),
        each("each-many", size),
        single(covering(
            "single-few",
            "namespaces, single watch",
            size.div_ceil(10),
        )),
        single(covering("single-many", "namespaces, single watch", size))
            .ask("health", Command::Health),
        covering(
            "ten-kinds",
            "namespaces of 10 kinds, under `ulimit -n 256`",
            size,
        )
        .ours()
        .job(|job| (job.ten_kinds, job.open_files) = (true, Some(256))),
        buffers(
            "buffers",
            "cached, after a 400 KB Secret passed through each of 100 watches",
        ),
        buffers(
            "buffers-http1",
            "cached, the same with kube's HTTP/1.1 client",
        )
        .job(|job| job.http1 = true),
        come_and_go(
            "each-come-and-go",
            "namespace, the others added and removed, a watch for each",
        ),
        single(come_and_go(
            "single-come-and-go",
            "namespace, the others added and removed, single watch",
        )),
    ]
}

fn changes_of_scope(size: usize) -> Vec<Case> {
    let case = |name, title, count| {
        let case = Case {
            has_tenants: true,
            ..Case::new(name, title, count)
        };
        case.of(Kind::ConfigMaps).ours()
    };
    let named = |name, title, count| {
        case(name, title, count)
            .job(|job| job.namespaces = namespaces(count))
            .ask("add", Command::TimeAdditions)
    };
    let each = |name, count| named(name, "named namespaces, a watch for each", count);
    let single = |name, count| {
        named(name, "named namespaces, single watch", count).job(|job| job.single_watch = true)
    };
    let selected = |name, count| {
        case(name, "selected namespaces", count)
            .job(|job| job.selected = Some(SELECTED.into()))
            .then(("unselected", Step::RelabelUnselected))
            .then(("selected", Step::ShiftSelection))
    };
    vec![
        each("add-few", size / 10),
        each("add-many", size),
        single("add-single-few", size / 10),
        single("add-single-many", size),
        selected("selected-few", size / 15),
        selected("selected-many", size * 2 / 3),
    ]
}

fn events(size: usize) -> Vec<Case> {
    let streamed =
        Case::new("events-streaming", "Pods, streaming list", size).job(|job| job.streaming = true);
    vec![
        Case::new("events", "Pods, paged list", size)
            .only(RUST)
            .usually(&[KubeCache, KubeRuntimeTuned])
            .then(RELIST)
            .then(EVENTS),
        streamed.only(RUST).usually(&[KubeCache]).then(RELIST),
    ]
}

fn churn(size: usize) -> Vec<Case> {
    let case = Case::new("churn", "Pods under churn", size)
        .only(RUST)
        .usually(&[KubeCache]);
    vec![
        case.then(("updated", Step::Follow(Change::RESTART_ALL, 20)))
            .then(("updated-fresh", Step::Fresh))
            .then(("replaced", Step::Follow(Change::Rollout, 1)))
            .then(("replaced-fresh", Step::Fresh)),
    ]
}

fn reads(size: usize) -> Vec<Case> {
    // The gets are of the first namespace, which must stay decoded.
    let others = Change::Restart {
        first: PER_NAMESPACE,
        every: 1,
    };
    let case = Case::new("reads", "Pods and 1,000 custom resources", size);
    vec![
        case.usually(&[
            KubeCache,
            KubeCacheDecoded,
            KubeRuntimeTuned,
            ControllerRuntimeTuned,
        ])
        .job(|job| job.widgets = true)
        .ask("quiet", Command::TimeReads(size))
        .ask("health", Command::Health)
        .then(("", Step::Start(others, 200_000_usize.div_ceil(size))))
        .ask("busy", Command::TimeBusyGets(size)),
    ]
}

fn burst(size: usize) -> Vec<Case> {
    let case = |name, title, count| {
        Case::new(name, title, count)
            .only(RUST)
            .usually(&[KubeCache])
            .job(|job| job.holds = true)
    };
    // An index function decodes every version, which is slow enough to need fewer Pods. There must
    // still be some for the catch-all, beyond the namespaces that are named at one time or another.
    let fewer = |divisor: usize| (size / divisor).max(20 * PER_NAMESPACE);
    let all_change = |case: Case| {
        case.ours()
            .then(("relist", Step::Relist(Change::RESTART_ALL)))
            .then(EVENTS)
    };
    let nine_feeds =
        |job: &mut Job| (job.namespaces, job.elsewhere) = (namespaces(8), Some(String::new()));
    vec![
        case("burst", "Pods in a burst, paged list", size)
            .then(RELIST)
            .then(EVENTS),
        case("burst-streaming", "Pods in a burst, streaming list", size)
            .job(|job| job.streaming = true),
        all_change(case("burst-feeds", "Pods in a burst, nine feeds", fewer(2))).job(nine_feeds),
        all_change(case(
            "burst-index",
            "Pods in a burst, nine feeds and an index function",
            fewer(10),
        ))
        .job(nine_feeds)
        .job(|job| job.index = true),
        all_change(case(
            "burst-live",
            "Pods in a burst, nine feeds, an index function and live changes",
            fewer(10),
        ))
        .job(nine_feeds)
        .job(|job| (job.index, job.live_changes) = (true, true)),
    ]
}
