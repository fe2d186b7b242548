//! Takes up a checkpoint's world: learns its secrets again, and sees whether its inputs are still the same.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{IsTerminal, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use bstr::{BString, ByteSlice};

use crate::engine::record::WorldBuilder;
use crate::error::{Error, Result};
use crate::model::component::Key;
use crate::model::{Blob, Entry, Node, StreamKind, World, layer, path};
use crate::session::journal::{Checkpoint, Journal};
use crate::session::workspace::Workspace;
use crate::session::{Meter, Slot};
use crate::store::Staging;

/// Which files have to be on this machine as they were.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// All: the journal has no copy of those that the run left alone.
    Local { in_place: bool },
    /// The project and its data. A login node may have other software than the nodes.
    Driver,
    /// Only those that the journal cannot hold.
    Task,
}

/// The world with its secrets, and the names of what has changed.
pub fn restore(
    workspace: &Workspace,
    meter: &Meter,
    builder: &WorldBuilder,
    journal: &Journal,
    checkpoint: &Checkpoint,
    reach: Reach,
) -> Result<(World, Vec<String>)> {
    let staging = &workspace.staging;
    workspace.watcher.step("checking the inputs");
    journal.load_parcels(&checkpoint.parcels, staging)?;
    let mut world = checkpoint.whole_world();
    if let Some(stream) = world.process.streams.iter().find(|stream| checkpoint.withheld.contains(&stream.name())) {
        return Err(Error::new(format!("cannot resume: {} held a secret, which was not kept", stream.name()))
            .with_hint("start afresh, without --resume"));
    }
    learn_secrets(meter, builder, &world)?;
    builder.secrets.unseal(&mut world, staging)?;
    let now = &builder.world;
    world.process.args = now.process.args.clone();
    world.git.iter_mut().zip(&now.git).for_each(|(then, now)| then.remote = now.remote.clone());
    for variable in
        now.process.env.iter().filter(|it| checkpoint.withheld.contains(&Key::Env(it.0.clone()).to_string()))
    {
        world.process.set_variable(variable.0.clone(), variable.1.clone());
    }

    let mut changed = Vec::from_iter(has_other_input(&world, staging)?.then(|| "stdin".to_owned()));
    changed.extend((world.image != now.image).then(|| Key::Image.to_string()));
    for (file, entry) in
        world.files.iter().filter(|(file, _)| checkpoint.is_as_found(file) && builder.ground.is_on_this_machine(file))
    {
        let is_own = path::is_within(file, &world.project);
        let is_data = || !layer::is_software(file, &world.project) && !path::is_within(file, "/etc");
        let is_checked = match reach {
            Reach::Local { .. } => true,
            Reach::Driver => is_own || is_data() && path::as_path(file).exists(),
            Reach::Task => entry.masked || entry.digest_only.is_some(),
        };
        // Trials in place leave files behind that nobody has traced.
        let minds_new_files = is_own && reach == (Reach::Local { in_place: false });
        let is_top = [&world.project, &world.process.cwd].contains(&file);
        if is_checked && !is_same(file, entry, staging)?
            || minds_new_files && !is_top && has_appeared(file, entry, &checkpoint.written)
        {
            changed.push(path::component_name(file, &world.project));
        }
    }
    world.files.values_mut().for_each(|entry| entry.masked = false);
    Ok((world, changed.iter().map(|name| builder.secrets.mask_text(name)).collect()))
}

/// All that the traced runs learnt, from the same places.
pub fn learn_secrets(meter: &Meter, builder: &WorldBuilder, world: &World) -> Result<()> {
    let jobs = meter.cells().map(|cell| meter.job(&builder.world, Slot::warm_up(cell), Duration::MAX));
    meter.prepare_job(&builder.world, Duration::MAX).into_iter().chain(jobs).for_each(|job| builder.learn(&job));
    for (file, entry) in &world.files {
        if matches!(entry.node, Node::File(_) | Node::Sparse(_) | Node::Withheld | Node::Link(_) | Node::Outline(0)) {
            builder.secrets.screen_file(file, || regular_file(file));
        }
        if let Some(content) = entry.masked.then(|| regular_file(file)).flatten() {
            builder.secrets.search_file(file, content)?;
        }
    }
    Ok(())
}

fn regular_file(file: &BString) -> Option<File> {
    Some(path::as_path(file)).filter(|file| file.is_file()).and_then(|file| File::open(file).ok())
}

/// Content that is the same is staged on the way.
fn is_same(file: &BString, entry: &Entry, staging: &Staging) -> Result<bool> {
    Ok(match &entry.node {
        Node::File(content) => match regular_file(file) {
            Some(found) if found.metadata()?.len() != content.size => false,
            Some(found) if entry.digest_only.is_some() => staging.borrow_file(&found, path::as_path(file))? == *content,
            Some(found) => staging.put_file(&found)? == *content,
            None => false,
        },
        Node::Sparse(_) => {
            regular_file(file).map(|found| staging.put_node(&found)).transpose()?.as_ref() == Some(&entry.node)
        }
        Node::Link(target) => fs::read_link(path::as_path(file)).is_ok_and(|found| path::of(&found) == target),
        _ => true,
    })
}

/// Whether there is a file where the run found none, or a new name in a folder that it listed.
fn has_appeared(file: &BString, entry: &Entry, written: &BTreeSet<BString>) -> bool {
    let is_by_product = |name: &[u8]| name.starts_with(b".") || name.ends_with(b"~") || name == b"__pycache__";
    match (&entry.node, &entry.order) {
        (Node::Absent, _) => !path::has_component(file, &["__pycache__"]) && path::as_path(file).exists(),
        (Node::Dir, Some(order)) => {
            let listed: BTreeSet<&[u8]> = order.iter().map(|listed| listed.0.as_bytes()).collect();
            fs::read_dir(path::as_path(file)).into_iter().flatten().flatten().any(|found| {
                let name = path::of(&found.file_name()).to_vec();
                !listed.contains(&name[..]) && !is_by_product(&name) && !written.contains(&path::join(file, &name))
            })
        }
        _ => false,
    }
}

/// What was typed is taken as recorded.
fn has_other_input(world: &World, staging: &Staging) -> Result<bool> {
    let stream = world.process.streams.iter().find(|it| it.fd == 0 && !matches!(it.kind, StreamKind::Terminal { .. }));
    let recorded: Option<Blob> = stream.and_then(|stream| stream.input).filter(|input| input.size > 0);
    let Some(recorded) = recorded.filter(|_| !std::io::stdin().is_terminal()) else { return Ok(false) };
    let input = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    if input.metadata()?.is_file() {
        return Ok(staging.put_file(&input)? != recorded);
    }
    let mut given = staging.writer()?;
    std::io::copy(&mut input.take(recorded.size), &mut given)?;
    Ok(given.finish()? != recorded)
}
