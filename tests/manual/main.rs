//! Every transcript of the README and the manual, with what its page takes for granted.

#[path = "../lab/mod.rs"]
mod lab;
#[allow(dead_code, reason = "the tests of remotes use the rest")]
#[path = "../remote/minio.rs"]
mod minio;
mod transcript;

use lab::{Lab, needs, tool};
use transcript::{Transcript, text_of};

#[test]
fn every_page_with_a_transcript_has_a_test() {
    let pages = ["docs", "docs/guides"].into_iter().flat_map(|folder| {
        let files = std::fs::read_dir(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        files.map(move |file| format!("{folder}/{}", file.unwrap().file_name().display()))
    });
    for page in pages.filter(|page| page.ends_with(".md")) {
        let is_tested = include_str!("main.rs").contains(&format!("Transcript::of({page:?})"));
        assert_eq!(text_of(&page).contains("\n$ "), is_tested, "{page}");
    }
}

/// NumPy 2 keeps the sum of a small integer and a Python number small, so it overflows.
#[test]
fn with_conda_the_readme_and_explain() {
    let script = "import numpy\nprint('score', numpy.uint8(200) + 100)\n";
    let mut lab = Lab::new().with_file("score.py", script);
    lab.sh(&format!("{} -m venv --without-pip ../venv", tool("conda/bin/python").display()));
    lab.set_env("PATH", &format!("{}:{}:/usr/bin:/bin", lab.beside("venv/bin").display(), lab.beside("bin").display()));
    let install = |version: &str| {
        let files = tool(&format!("numpy-{version}"));
        lab.sh(&format!("cd ../venv/lib/*/site-packages && rm -rf numpy* && cp -a {}/numpy* .", files.display()));
        // It leaves the compiled files that pip would have made.
        lab.sh("python score.py");
    };
    let mut readme = Transcript::of("README.md");
    install("1.26.4");
    readme.follow(1, &lab);
    install("2.1.3");
    readme.follow_to_the_end(&lab);
    Transcript::of("docs/explain.md").follow_to_the_end(&lab);
}

#[test]
fn the_tutorial() {
    needs("pdflatex", "texlive-latex-base");
    let tutorial = Transcript::of("docs/tutorial.md").with_any_figures();
    let lab =
        Lab::new().with_file("train.py", tutorial.block("python")).with_file("paper.tex", tutorial.block("latex"));
    tutorial.follow_to_the_end(&lab);
    assert!(lab.sh("pdftotext paper.pdf -").stdout.contains("an accuracy of 0.8"));
}

#[test]
fn an_inconclusive_replay() {
    let lab = Lab::new().with_file("patients.csv", "name,age\nA. Example,71\n");
    Transcript::of("docs/guides/inconclusive.md").follow_to_the_end(&lab);
}

#[test]
fn a_notebook() {
    needs("jupyter-nbconvert", "jupyter-nbconvert");
    let cell = r#"{"cell_type": "code", "id": "a", "metadata": {}, "execution_count": null, "outputs": [], "source": "6 * 7"}"#;
    let notebook = format!(r#"{{"nbformat": 4, "nbformat_minor": 5, "metadata": {{}}, "cells": [{cell}]}}"#);
    let lab = Lab::new().with_file("analysis.ipynb", notebook);
    // Whether the kernel prints a duration that differs depends on the load.
    Transcript::of("docs/guides/notebook.md").with_any_figures().with_timings("time").follow_to_the_end(&lab);
    let judgement = &lab.json(&["show", lab.json(&["log"])[0]["id"].as_str().unwrap()])["judgement"];
    assert_eq!(lab::named(&judgement["outcomes"], "file:done.ipynb")["verdict"], "identical");
    assert!(judgement["verdict"] == "identical" || judgement["verdict"] == "consistent", "{judgement:#}");
}

#[test]
fn a_hosted_model() {
    let mut lab = Lab::new().with_file("main.py", lab::hosted::EVALUATION).with_file("prompt.txt", "{} + 10");
    lab.write("scorer.py", "def is_right(text, sum): return str(sum) in text\n");
    let _server = lab::hosted::Hosted::start(&mut lab);
    Transcript::of("docs/guides/hosted-model.md").follow_to_the_end(&lab);
}

#[test]
fn a_benchmark() {
    [("make", "make"), ("xz", "xz-utils"), ("zstd", "zstd")].iter().for_each(|(tool, package)| needs(tool, package));
    let timings = "time|cpu_time|memory|speedup|gzip_is_faster";
    let mut guide = Transcript::of("docs/guides/benchmark.md").with_any_figures().with_timings(timings);
    let lab = Lab::new().with_file("Makefile", guide.block("make")).with_file("evarc.toml", guide.block("toml"));
    guide.follow(3, &lab);
    let first_replay = lab.json(&["log"])[0]["id"].clone();
    guide.follow_to_the_end(&lab);

    // Its verdict may be any, but only a timing may have spoilt it.
    let judgement = &lab.json(&["show", first_replay.as_str().unwrap()])["judgement"];
    for outcome in judgement["outcomes"].as_array().unwrap() {
        let name = outcome["name"].as_str().unwrap().trim_start_matches("claim:").split('(').next().unwrap();
        let is_spoilt = outcome["verdict"] == "diverged" || outcome["verdict"] == "inconclusive";
        assert!(!is_spoilt || timings.split('|').any(|timing| timing == name), "{outcome:#}");
    }
}

#[test]
fn a_subset() {
    let instances: String =
        (0..40).map(|n| format!("f{n} = {{ n = {}, k = {} }}\n", 100 * (n + 1), 78 + n * 5 % 9)).collect();
    let lab = Lab::new();
    lab.try_spec(&format!(
        r#"name = "suite"
        requirements.trials = 1
        subjects = {{ old.run = "echo {{n}}", new.run = "echo $(( {{n}} * {{k}} / 100 ))" }}
        quantities.steps.match = '\d+'
        values.ratio = "geomean(steps(new) / steps(old))"
        [instances]
        {instances}"#
    ))
    .succeeded();
    Transcript::of("docs/audit.md").with_any_figures().follow_to_the_end(&lab);
}

#[test]
fn an_import() {
    needs("hyperfine", "hyperfine");
    // On a busy machine hyperfine warns of outliers, which the page does not show.
    let lab = Lab::new().with_file("../bin/hyperfine", "#!/bin/sh\nexec /usr/bin/hyperfine \"$@\" 2> /dev/null\n");
    lab.sh("chmod +x ../bin/hyperfine; seq 100000 > words");
    Transcript::of("docs/importing.md").with_any_figures().follow_to_the_end(&lab);
}

#[test]
fn a_lineage() {
    let lab = Lab::new()
        .with_file("raw.csv", "Oslo,5.7\n")
        .with_file("clean.py", "open('clean.csv', 'w').write(open('raw.csv').read().lower())")
        .with_file("fit.py", "open('figure.svg', 'w').write(f'<svg>{open(\"clean.csv\").read()}</svg>')");
    lab.sh("evarc record --name clean -- python3 -S clean.py && evarc record --name temperatures -- python3 -S fit.py");
    Transcript::of("docs/provenance.md").follow_to_the_end(&lab);
}

#[test]
fn with_conda_a_push_and_a_pull() {
    let server = minio::Minio::start();
    let [author, reader] = [(); 2].map(|()| minio::using(Lab::new(), server.address));
    author.sh("evarc record --name table2 -- seq 3");
    let mut remotes = Transcript::of("docs/remotes.md");
    remotes.follow(2, &author);
    remotes.follow_to_the_end(&reader);
}

#[test]
fn a_thin_bundle_without_its_data() {
    let lab = Lab::new().with_file("data/x.bin", vec![0; 12_000_000]);
    lab.sh("evarc record --digest-only data -o table2.evarc -- cksum data/x.bin && rm -r data");
    Transcript::of("docs/size.md").follow_to_the_end(&lab);
}
