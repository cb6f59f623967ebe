//! Runs a section: each case with each contender, round after round.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::future::{OptionFuture, try_join_all};
use kube::config::Kubeconfig;

use crate::Arguments;
use crate::every_kind;
use crate::feed::Feed;
use crate::in_use;
use crate::load;
use crate::loopback::{self, Loopback};
use crate::operator;
use crate::process::{Process, build_alone, build_go};
use crate::protocol::{Command, Contender, Figures, Job};
use crate::results::{CaseResult, SectionResult, machine};
use crate::sections::{Case, MAPPED_WIDGETS, Section, Step};
use crate::server::Server;
use crate::support::RealServer;
use crate::support::binaries::{binaries, default_to_newest};
use crate::tenants::Tenants;
use crate::workload::Pods;

pub struct Runner<'a> {
    arguments: &'a Arguments,
    go_program: Option<PathBuf>,
    /// kube-cache and kube-runtime, as programs of their own.
    alone: Option<[PathBuf; 2]>,
}

impl<'a> Runner<'a> {
    /// Builds the server and the other programs now if they will be needed, so that a missing Go wastes
    /// no run.
    pub fn new(arguments: &'a Arguments) -> Result<Self> {
        let mut runner = Self {
            arguments,
            go_program: None,
            alone: None,
        };
        let needs_server = |section: &Section| {
            section.load.is_some() && (arguments.serve || !runner.cases(section).is_empty())
        };
        if arguments.sections().any(needs_server) {
            eprintln!("Finding kube-apiserver. Its first build takes about 18 minutes of CPU.");
            default_to_newest()?;
        }
        let sections = arguments.sections().filter(|_| !arguments.serve);
        let cases = Vec::from_iter(sections.flat_map(|section| runner.cases(section)));
        let mut contenders = cases.iter().flat_map(|(_, contenders)| contenders);
        if contenders.any(|contender| contender.is_go()) {
            runner.go_program = Some(build_go(&arguments.out)?);
        }
        if cases.iter().any(|(case, _)| case.job.alone) {
            let ours = build_alone("kube-cache-alone")?;
            runner.alone = Some([ours, build_alone("kube-runtime-alone")?]);
        }
        Ok(runner)
    }

    fn size(&self, section: &Section) -> usize {
        self.arguments
            .size
            .map_or(section.size, |size| size as usize)
    }

    /// The cases that were asked for, and who runs each.
    fn cases(&self, section: &Section) -> Vec<(Case, Vec<Contender>)> {
        let Arguments {
            case: names,
            contender: chosen,
            ..
        } = self.arguments;
        (section.cases)(self.size(section))
            .into_iter()
            .filter(|case| names.is_empty() || names.iter().any(|name| name == case.name))
            .map(|case| {
                let mut contenders = if chosen.is_empty() {
                    case.contenders
                } else {
                    chosen
                }
                .to_vec();
                contenders.retain(|contender| case.able.contains(contender));
                (case, contenders)
            })
            .filter(|(_, contenders)| !contenders.is_empty())
            .collect()
    }

    /// Where `--serve` leaves the way to a section's server.
    fn served_kubeconfig(&self, section: &Section) -> PathBuf {
        self.arguments.out.join(format!(
            "{}-{}.kubeconfig",
            section.name,
            self.size(section)
        ))
    }

    async fn start_server(&self, section: &Section) -> Result<Option<(RealServer, PathBuf)>> {
        let Some(load) = section.load else {
            return Ok(None);
        };
        let (began, size) = (Instant::now(), self.size(section));
        let streaming = (section.cases)(size).iter().any(|case| case.job.streaming);
        eprintln!("{}: loading a real server", section.name);
        let server = load::start(load, size, streaming).await?;
        eprintln!("{}: loaded in {:.0?}", section.name, began.elapsed());
        let kubeconfig = server.kubeconfig(&server.superuser());
        Ok(Some((server, kubeconfig)))
    }

    /// Loads the real servers, and keeps them until interrupted.
    pub async fn serve(&self) -> Result<()> {
        let mut servers = Vec::new();
        for section in self.arguments.sections() {
            if let Some((server, kubeconfig)) = self.start_server(section).await? {
                let link = self.served_kubeconfig(section);
                std::fs::copy(kubeconfig, &link)?;
                servers.push((server, tempfile::TempPath::try_from_path(link)?));
            }
        }
        ensure!(
            !servers.is_empty(),
            "none of these sections uses a real server"
        );
        eprintln!("Serving until interrupted. Run the benchmark with --attach.");
        std::future::pending().await
    }

    fn attach(&self, section: &Section) -> Result<PathBuf> {
        let file = self.served_kubeconfig(section);
        let kubeconfig = Kubeconfig::read_from(&file)
            .context("no --serve is running for this section and size")?;
        let mut servers = kubeconfig
            .clusters
            .iter()
            .filter_map(|named| named.cluster.as_ref()?.server.as_ref());
        ensure!(
            servers.all(|url| url.starts_with("https://127.0.0.1:")),
            "{} is not from --serve",
            file.display()
        );
        Ok(file)
    }

    /// `None` if nothing of this section was asked for.
    pub async fn section(&self, section: &Section) -> Result<Option<SectionResult>> {
        let cases = self.cases(section);
        if cases.is_empty() {
            return Ok(None);
        }
        let began = Instant::now();
        let (_server, kubeconfig) = if self.arguments.attach && section.load.is_some() {
            (None, Some(self.attach(section)?))
        } else {
            self.start_server(section).await?.unzip()
        };
        let mut results = Vec::new();
        for (case, mut contenders) in cases {
            let mut result = CaseResult::new(&case, kubeconfig.is_some());
            if case.is_side_by_side {
                eprintln!("{}: all contenders side by side", case.name);
                let runs = contenders
                    .iter()
                    .map(|who| self.run(&case, *who, kubeconfig.as_deref()));
                let runs = try_join_all(runs)
                    .await?
                    .into_iter()
                    .map(|figures| vec![figures]);
                result.rounds.extend(contenders.iter().copied().zip(runs));
            }
            for round in (1..=self.arguments.rounds).filter(|_| !case.is_side_by_side) {
                for &contender in &contenders {
                    let run = format!("{}, round {round}: {}", case.name, contender.title());
                    eprintln!("{run}");
                    let figures = self
                        .run(&case, contender, kubeconfig.as_deref())
                        .await
                        .context(run)?;
                    result.rounds.entry(contender).or_default().push(figures);
                }
                // Nobody always goes first, or always follows the same contender's garbage.
                contenders.rotate_left(1);
            }
            results.push(result);
        }
        eprintln!("{}: done in {:.0?}", section.name, began.elapsed());
        let mut machine = machine(self.go_program.as_deref());
        if kubeconfig.is_some() {
            machine.push(format!("kube-apiserver {}", binaries().version));
        }
        Ok(Some(SectionResult {
            machine,
            as_specified: self.size(section) == section.size
                && self.arguments.rounds >= 3
                && self.arguments.under.is_none()
                && !cfg!(debug_assertions),
            cases: results,
        }))
    }

    async fn start(&self, job: &Job) -> Result<Process> {
        let program = match (&self.go_program, &self.alone) {
            (Some(program), _) if job.contender.is_go() => program.clone(),
            (_, Some([ours, _])) if job.alone && job.contender.is_ours() => ours.clone(),
            (_, Some([_, peer])) if job.alone => peer.clone(),
            _ => std::env::current_exe()?,
        };
        let limit = job
            .open_files
            .map(|files| format!(r#"ulimit -n {files} && exec "$@""#));
        let limited = limit.iter().flat_map(|script| ["sh", "-c", script, "sh"]);
        let under = self.arguments.under.iter();
        let under: Vec<_> = limited
            .chain(under.flat_map(|under| under.split_whitespace()))
            .collect();
        Process::start(&program, &under, job).await
    }

    async fn run(&self, case: &Case, contender: Contender, real: Option<&Path>) -> Result<Figures> {
        if case.name == crate::shards::CASE {
            return crate::shards::run(case.objects).await;
        }
        if let Some(queue) = &case.job.queue {
            let job = Job {
                contender,
                uncounted: self.arguments.uncounted,
                ..case.job.clone()
            };
            return crate::queue::run(&job, queue, async |job| self.start(job).await).await;
        }
        if case.job.client.is_some() {
            let job = Job {
                uncounted: self.arguments.uncounted,
                ..case.job.clone()
            };
            return crate::cached_client::run(self.start(&job).await?).await;
        }
        let feed = Feed::new(Pods::new(case.objects), MAPPED_WIDGETS, case.job.streaming);
        let tenants = case.has_tenants.then(|| Tenants::new(case.objects));
        let loopback;
        let kubeconfig = match real {
            Some(kubeconfig) => kubeconfig,
            None => {
                loopback = match &tenants {
                    Some(tenants) => Loopback::start(tenants.responder()).await?,
                    None => Loopback::start(loopback::from_feed(feed.clone())).await?,
                };
                loopback.kubeconfig.path()
            }
        };
        let job = Job {
            contender,
            kubeconfig: kubeconfig.into(),
            uncounted: self.arguments.uncounted || case.job.uncounted,
            ..case.job.clone()
        };
        let follow = || {
            let (pod, version) = feed.last_pod();
            Command::Follow {
                namespace: pod.namespace,
                name: pod.name,
                version: version.to_string(),
            }
        };
        let tenants = || tenants.as_ref().context("this case has no tenants");
        let server = OptionFuture::from(real.map(Server::find))
            .await
            .transpose()?;
        if let Some(server) = &server {
            server.collect_garbage().await?;
        }
        let server_cpu = || server.as_ref().map(Server::cpu).transpose();
        let real = || server.as_ref().context("this case needs a real server");
        let requests = async || {
            let counting = server.as_ref().filter(|_| job.operator.is_some());
            OptionFuture::from(counting.map(Server::requests))
                .await
                .transpose()
        };
        let mut process = self.start(&job).await?;
        let mut all = Figures::new();
        for (name, step) in &case.steps {
            let requests_before = requests().await?;
            let server_cpu_before = server_cpu()?;
            let mut figures = match *step {
                Step::Ask(ref command) => process.ask(command).await?,
                Step::Follow(change, times) | Step::Start(change, times) => {
                    (0..times).for_each(|_| feed.change(change));
                    if matches!(step, Step::Start(..)) {
                        continue;
                    }
                    process.ask(&follow()).await?
                }
                Step::Relist(change) => {
                    feed.change_unseen(change);
                    process.ask(&follow()).await?
                }
                Step::RelabelUnselected => {
                    tenants()?.relabel_unselected().await;
                    process.ask(&Command::Hello).await?
                }
                Step::ShiftSelection => {
                    let last = tenants()?.shift_selection().await;
                    process.ask(&Command::Await(last)).await?
                }
                Step::Rescans => {
                    in_use::rescans(&mut process, kubeconfig, job.kind, case.objects).await?
                }
                Step::Steady => in_use::steady(&mut process, kubeconfig, case.objects).await?,
                Step::PassLargeSecrets => {
                    real()?.pass_large_secrets(&job.namespaces).await?;
                    process.ask(&Command::Hello).await?
                }
                Step::Flood(count) => {
                    real()?.flood(count).await?;
                    process.ask(&Command::Hold(count)).await?
                }
                Step::Drain(count) => {
                    real()?.drain(count).await?;
                    process.ask(&Command::Hold(0)).await?
                }
                Step::Rotate(versions) => {
                    operator::rotate(real()?).await?;
                    process.ask(&Command::Control(versions)).await?
                }
                Step::Refer(refers) => {
                    operator::refer(real()?, refers).await?;
                    continue;
                }
                Step::DeadApi(is_there) => {
                    every_kind::set_dead_api(&real()?.client, is_there).await?;
                    continue;
                }
                Step::AwaitWatches(count) => {
                    let wall = operator::await_watches(real()?, count).await?;
                    Figures::from([("wall".into(), wall)])
                }
                Step::Wait(duration) => {
                    tokio::time::sleep(duration).await;
                    process.ask(&Command::Hello).await?
                }
                Step::Fresh => {
                    let mut fresh = self.start(&job).await?;
                    let figures = fresh.ask(&Command::Sync).await?;
                    check_count(&mut fresh, case).await?;
                    fresh.finish().await?;
                    figures
                }
            };
            if let Some((before, after)) = server_cpu_before.zip(server_cpu()?) {
                figures.insert("server_cpu".into(), after - before);
            }
            if let Some((before, after)) = requests_before.zip(requests().await?) {
                let of_children = after.of_children - before.of_children;
                let all = after.of_secrets - before.of_secrets + of_children;
                figures.extend([
                    ("requests".into(), all),
                    ("of_children".into(), of_children),
                ]);
            }
            all.extend(
                figures
                    .into_iter()
                    .map(|(figure, value)| (format!("{name}.{figure}"), value)),
            );
        }
        check_count(&mut process, case).await?;
        if all.contains_key("health.bytes") {
            let left = process.ask(&Command::Drop).await?;
            all.extend(left.get("heap").map(|heap| ("client.heap".into(), *heap)));
        }
        process.finish().await?;
        Ok(all)
    }
}

/// A contender that holds the wrong objects has no figures worth keeping.
async fn check_count(process: &mut Process, case: &Case) -> Result<()> {
    let held = process.ask(&Command::Count).await?["objects"];
    ensure!(
        held == case.objects as f64,
        "it holds {held} objects, not {}",
        case.objects
    );
    Ok(())
}
