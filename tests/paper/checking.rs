use crate::lab::Lab;
use crate::{SPEC, Writing};

/// Each as `FILE:LINE RULE`. The exit code has to fit.
#[track_caller]
fn findings(lab: &Lab, flags: &[&str]) -> Vec<String> {
    let done = lab.evarc(&[&["check", "paper.tex", "--json"], flags].concat());
    let report = done.json();
    let all = report["findings"].as_array().unwrap_or_else(|| panic!("{done:?}"));
    assert_eq!(done.code(), i32::from(!all.is_empty()), "{done:?}");
    all.iter()
        .map(|it| format!("{}:{} {}", it["file"].as_str().unwrap(), it["line"], it["rule"].as_str().unwrap()))
        .collect()
}

const NONE: [&str; 0] = [];

#[test]
fn names_are_found_through_inputs_and_macros_but_not_in_comments_or_verbatim() {
    let lab = Lab::new().with_sizes();
    let results = r"% \evarc{commented} \input{nowhere}
50\% is \evarc{byte_ratio} \verb|\evarc{verb}| \url{http://x/%20} \evarc{after_url}
\begin{verbatim}
\evarc{verbatim} \end{document}
\end{verbatim}
\iffalse \evarc{off} \ifx ab \fi \evarc{still_off} \fi
\\% \evarc{commented}
\result{noisy} \result{wrapped}
\input{parts/results} \input parts/missing
";
    lab.write("parts/results.tex", results.replace('\n', "\r\n"));
    lab.write("macros.sty", r"\newcommand{\result}[2][x]{\textbf{\evarc{#2}}} \def\unused{\evarc{never}}");
    lab.write_paper(r"\usepackage{macros}\input{glyphtounicode}\input{numbers.tex}", r"\include{parts/results}");
    let expected = ["parts/results.tex:9 missing-file", "parts/results.tex:2 gone", "parts/results.tex:8 gone"];
    assert_eq!(findings(&lab, &[]), expected);
    lab.evarc(&["check", "lost.tex"]).refused(2, "cannot read lost.tex");
    lab.try_sh("touch empty.tex && evarc check empty.tex").refused(2, "empty.tex is empty");
}

#[test]
fn a_new_recording_makes_stale_only_the_numbers_that_it_changes() {
    let lab = Lab::new().with_sizes();
    let first = lab.id_of("sizes");
    lab.write_paper(r"\input{numbers}", "\\evarc{size(bytes, short)}\n\\evarc{byte_ratio}\n\\evarc{noisy}");
    assert_eq!(findings(&lab, &[]), NONE);

    lab.write("long.txt", "longer\n");
    lab.write("evarc.toml", SPEC.replace("values.noisy", "values.renamed"));
    lab.sh("evarc record");
    assert_eq!(findings(&lab, &[]), ["paper.tex:4 stale", "paper.tex:5 gone"]);
    assert!(lab.evarc(&["check", "paper.tex"]).stdout.contains("numbers.tex has 4.75, and sizes"));

    lab.sh("evarc latex latest -o numbers.tex");
    assert_eq!(findings(&lab, &[]), ["paper.tex:5 gone"]);
    lab.sh(&format!("evarc latex {first} -o numbers.tex"));
    assert_eq!(findings(&lab, &[]), NONE, "an id pins its recording");
}

#[test]
fn with_an_empty_store_the_bundle_is_found_beside_the_paper_or_by_a_flag() {
    let lab = Lab::new().with_sizes();
    lab.write_paper(r"\input{numbers}", "\\evarc{byte_ratio}\n\\foreach\\n in {byte_ratio} {\\evarc{\\n}}");
    lab.forget_the_store();
    assert_eq!(findings(&lab, &[]), NONE);
    lab.sh("cp numbers.tex good.tex && sed -i 's/4\\.75/9.75/g' numbers.tex");
    assert_eq!(findings(&lab, &[]), ["numbers.tex:1 edited", "paper.tex:3 stale", "paper.tex:4 stale"]);

    lab.sh("sed 's/$/\\r/' good.tex > numbers.tex && mkdir far && mv sizes.evarc far/");
    assert_eq!(findings(&lab, &[]), ["numbers.tex:1 no-bundle"]);
    assert_eq!(findings(&lab, &["--bundle", "far/sizes.evarc"]), NONE);

    lab.sh("evarc latex far/sizes.evarc -o numbers.tex");
    assert_eq!(findings(&lab, &[]), NONE);
    lab.sh("echo longer > long.txt && rm far/sizes.evarc && evarc record -o far/sizes.evarc");
    lab.forget_the_store();
    assert_eq!(findings(&lab, &[])[0], "paper.tex:3 stale");
}

#[test]
fn a_figure_has_to_be_what_some_bundle_produced() {
    let lab = Lab::new().with_file("art/logo.png", "drawn").with_file("art/sketch.pdf", "drawn too");
    lab.sh("evarc record --name plots -o plots.evarc -- sh -c 'mkdir out; echo curve > out/curve.png; echo bars > out/bars.pdf'");
    lab.sh("cp out/bars.pdf 'art/renamed bars.pdf'");
    let body = r#"\includegraphics[width={0.5\linewidth}]{curve}
\includegraphics*{\art/renamed bars}
\includegraphics{art/logo} % evarc: ignore
\includegraphics{sketch}"#;
    lab.write_paper(r"\newcommand\art{art}\graphicspath{{out/}{\art/}}", body);
    assert_eq!(findings(&lab, &[]), ["paper.tex:6 figure"]);
    lab.forget_the_store();
    assert_eq!(findings(&lab, &["--ignore", "art/sk*"]), NONE);

    lab.sh("echo retouched >> out/curve.png && rm art/renamed*");
    assert_eq!(findings(&lab, &["--ignore", "sketch.pdf"]), ["paper.tex:4 missing-file", "paper.tex:3 figure"]);
}

#[test]
fn aliases_environments_branches_and_plotted_tables_are_followed() {
    let lab = Lab::new().with_sizes().with_file("drawn.png", "drawn").with_file("typed.csv", "x,y\n1,2\n");
    lab.write("paper.bbl", r"\evarc{cited}");
    let preamble = r"\input{numbers}\newcommand\num{\evarc}\let\pic\includegraphics
\def\plot{\includegraphics[width=\linewidth]}\newenvironment{shown}[1]{\includegraphics{#1}}{}";
    let body = r"\num{noisy} \if0 \evarc{off} \fi \IfFileExists{lost}{\input{lost}}{} \addplot table {1 2 \\ 3 4};
\num{wrong}
\pic[scale=2]{drawn}
\plot{drawn}
\epsfig{width=1cm, file=drawn}
\begin{shown}{drawn}\end{shown}
\begin{overpic}[scale=2]{drawn}\end{overpic}
\addplot+[red] table[col sep=comma] {typed.csv};
\IfFileExists{typed.csv}
{\evarc{absent}}{\evarc{unread}} \input{\jobname.bbl}";
    lab.write_paper(preamble, body);
    let figures = (6..=11).map(|line| format!("paper.tex:{line} figure"));
    let gone = ["paper.tex:5 gone", "paper.tex:13 gone", "paper.bbl:1 gone"].map(String::from);
    assert_eq!(findings(&lab, &[]), gone.into_iter().chain(figures).collect::<Vec<_>>());
}

#[test]
fn a_figure_of_an_earlier_recording_does_not_pass_beside_later_numbers() {
    let lab = Lab::new();
    let record = |n| lab.sh(&format!(r"evarc record --name run --metric 'n=(\d)' -- sh -c 'echo {n} | tee plot.png'"));
    record(1);
    lab.sh("cp plot.png figure.png");
    record(2);
    lab.sh("evarc latex run -o numbers.tex");
    lab.write_paper(r"\input{numbers}", "\\evarc{n} \\includegraphics{plot}\n\\includegraphics{figure}");
    assert_eq!(findings(&lab, &[]), ["paper.tex:4 figure"]);
}

#[test]
fn another_script_of_the_same_interpreter_is_no_later_recording() {
    let lab = Lab::new();
    lab.sh(r"evarc record --metric 'n=(\d)' -- sh -c 'echo 1' && evarc latex latest -o numbers.tex");
    lab.record("echo curve > plot.png");
    lab.write_paper(r"\input{numbers}", r"\evarc{n} \includegraphics{plot}");
    assert_eq!(findings(&lab, &[]), NONE);
    lab.sh(r"evarc record --metric 'n=(\d)' -- sh -c 'echo 2'");
    assert_eq!(findings(&lab, &[]), ["paper.tex:3 stale"]);
}

#[test]
fn macros_that_never_end_do_not_hang_the_check() {
    let lab = Lab::new();
    lab.write_paper(r"\def\a{\b\b}\def\b{\a}\def\p{\p\p}", r"\a \includegraphics{\p} \evarc{open \verb");
    assert_eq!(findings(&lab, &[]), ["paper.tex:3 figure"]);
}

#[test]
fn a_hand_edit_in_a_table_that_a_run_wrote_is_found() {
    let lab = Lab::new().with_file("intro.tex", "Hello.");
    lab.record("echo 'ours 0.93' > table.tex");
    lab.write_paper("", r"\input{intro}\input{table}");
    assert!(findings(&lab, &[]).is_empty());
    lab.sh("sed -i s/0.93/0.99/ table.tex; echo More. >> intro.tex");
    assert_eq!(findings(&lab, &[]), ["paper.tex:3 figure"]);
}
