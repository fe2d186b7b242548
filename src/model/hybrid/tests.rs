use super::*;
use crate::model::example::{self, insert};
use crate::model::{Blob, Listed, ListedKind, Package};

/// A bundle whose project lies at `project`, with these files. An empty content stands for absence.
fn bundle(project: &str, files: &[(&str, &str)]) -> Bundle {
    let mut bundle = example::bundle::<&str>("test", []);
    let world = example::world(&mut bundle);
    (world.project, world.process.cwd) = (project.into(), project.into());
    insert(&mut world.files, project, Node::Dir);
    for (name, content) in files {
        let node = if content.is_empty() { Node::Absent } else { Node::File(Blob::of(content)) };
        insert(&mut world.files, path::absolute(project.as_bytes(), name.as_bytes()), node);
    }
    bundle
}

fn entry<'a>(bundle: &'a mut Bundle, place: &str) -> &'a mut Entry {
    example::world(bundle).files.get_mut(BStr::new(place)).unwrap()
}

fn list(bundle: &mut Bundle, dir: &str, names: &[&str]) {
    entry(bundle, dir).order = Some(names.iter().map(|name| Listed((*name).into(), ListedKind::File)).collect());
}

fn own(bundle: &mut Bundle, package: &str, version: &str, below: &str) {
    let world = example::world(bundle);
    world.packages.insert(package.into(), Package { version: version.into(), build: None });
    let files =
        world.files.iter_mut().filter(|(file, entry)| path::is_within(file, below) && entry.content().is_some());
    files.for_each(|(_, entry)| entry.package = Some(package.into()));
}

/// Takes the swaps of these names, and checks that the result is a valid world.
fn mixed(a: &Bundle, b: &Bundle, names: &[&str]) -> World {
    let hybrid = Hybrid::new(a, b).unwrap();
    let swaps: Vec<_> = hybrid.swaps().into_iter().filter(|swap| names.contains(&&*swap.to_string())).collect();
    assert_eq!(swaps.len(), names.len(), "{:?}", hybrid.swaps());
    let world = hybrid.world(&swaps);
    Bundle { world: Some(world.clone()), ..a.clone() }.validate().unwrap();
    world
}

fn content(world: &World, place: &str) -> Option<Blob> {
    world.files.get(BStr::new(place))?.content()
}

fn holds(text: &str) -> Option<Blob> {
    Some(Blob::of(text))
}

#[test]
fn a_hybrid_holds_what_either_side_touched_unless_it_is_known_to_be_absent() {
    let a = bundle("/p", &[("both", "a"), ("only-a", "a"), ("probed", "")]);
    let b = bundle("/p", &[("both", "b"), ("only-b", "b"), ("probed/inner", "b")]);
    let world = mixed(&a, &b, &[]);
    let found = ["/p/both", "/p/only-a", "/p/only-b", "/p/probed/inner"].map(|place| content(&world, place));
    assert_eq!(found, [holds("a"), holds("a"), holds("b"), None]);
    assert_eq!(content(&mixed(&a, &b, &["file:probed/inner"]), "/p/probed/inner"), holds("b"));
    assert_eq!(content(&mixed(&b, &a, &["file:probed"]), "/p/probed/inner"), None);
}

#[test]
fn what_comes_from_another_checkout_moves_into_this_one() {
    let (a, mut b) = (bundle("/x/a", &[("in", "a")]), bundle("/y/b", &[("in", "b")]));
    example::world(&mut b).process.set_variable("DATA", "/y/b/in");
    let world = mixed(&a, &b, &["file:in", "env:DATA"]);
    assert_eq!((content(&world, "/x/a/in"), world.process.variable("DATA").unwrap()), (holds("b"), "/x/a/in".into()));
    assert_eq!(world.resolve(b"/y/b/in").unwrap(), "/x/a/in");
    let world = mixed(&a, &b, &["project-path"]);
    assert_eq!((content(&world, "/y/b/in"), world.process.cwd), (holds("a"), "/y/b".into()));
}

#[test]
fn a_source_file_takes_its_compiled_copy_along() {
    let a = bundle("/p", &[("m.py", "a"), ("__pycache__/m.cpython-311.pyc", "compiled a")]);
    let b = bundle("/p", &[("m.py", "b"), ("__pycache__/m.cpython-311.pyc", "compiled b")]);
    assert_eq!(Hybrid::new(&a, &b).unwrap().swaps().len(), 1);
    assert_eq!(content(&mixed(&a, &b, &["file:m.py"]), "/p/__pycache__/m.cpython-311.pyc"), holds("compiled b"));
}

#[test]
fn names_and_their_order_are_swapped_apart() {
    let (mut a, mut b) = (bundle("/p", &[]), bundle("/p", &[]));
    list(&mut a, "/p", &["x", "gone", "y"]);
    list(&mut b, "/p", &["y", "new", "x"]);
    let order = |swaps: &[&str]| {
        let order = mixed(&a, &b, swaps).files[BStr::new("/p")].order.clone().unwrap();
        order.iter().map(|listed| listed.0.to_string()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(order(&[]), "x gone y");
    assert_eq!(order(&["file:gone", "file:new"]), "x y new");
    assert_eq!(order(&["order:."]), "y x gone");
    assert_eq!(order(&["order:.", "file:gone", "file:new"]), "y new x");
}

#[test]
fn a_package_is_one_swap_with_its_folders_and_its_metadata() {
    let mut a = bundle("/p", &[("/e/site-packages/n/__init__.py", "1"), ("/e/site-packages/n/old/x.py", "1")]);
    let mut b = bundle("/p", &[("/e/site-packages/n/__init__.py", "2"), ("/e/site-packages/n/old", "")]);
    for (bundle, version) in [(&mut a, "1"), (&mut b, "2")] {
        own(bundle, "pypi/n", version, "/e");
        list(bundle, "/e/site-packages", &["n", &format!("n-{version}.dist-info")]);
    }
    assert_eq!(Hybrid::new(&a, &b).unwrap().swaps(), [Key::Package("pypi/n".into()).into()]);
    let world = mixed(&a, &b, &["pkg:pypi/n"]);
    assert_eq!(content(&world, "/e/site-packages/n/__init__.py"), holds("2"));
    assert_eq!((content(&world, "/e/site-packages/n/old/x.py"), &*world.packages["pypi/n"].version), (None, "2"));
}

#[test]
fn a_package_in_two_environments_is_swapped_in_both() {
    let (mut a, mut b) = (bundle("/p", &[("/one/n/__init__.py", "1")]), bundle("/p", &[("/two/n/__init__.py", "2")]));
    own(&mut a, "pypi/n", "1", "/one");
    own(&mut b, "pypi/n", "2", "/two");
    assert_eq!(content(&mixed(&a, &b, &[]), "/two/n/__init__.py"), holds("1"));
    assert_eq!(content(&mixed(&a, &b, &["pkg:pypi/n"]), "/one/n/__init__.py"), holds("2"));
}

#[test]
fn a_file_that_one_run_made_is_not_supplied_by_the_other() {
    let (mut a, b) = (bundle("/p", &[]), bundle("/p", &[("log", "earlier")]));
    a.runs[0].outputs.insert("/p/log".into(), Entry::new(Node::File(Blob::of("new")), 0o644, 0));
    assert_eq!(content(&mixed(&a, &b, &[]), "/p/log"), None);
    assert_eq!(content(&mixed(&a, &b, &["file:log"]), "/p/log"), holds("earlier"));
}
