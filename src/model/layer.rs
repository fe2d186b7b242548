//! The default layer of a file, from its place and its name.

use bstr::ByteSlice;

use super::{Entry, Layer, Node, path};

pub const SYSTEM_FOLDERS: &[&str] =
    &["/bin", "/etc", "/gnu", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/opt", "/sbin", "/snap", "/usr"];
/// They belong to the system too, but may hold what no replay should see.
const SYSTEM_STATE: &[&str] = &["/var/cache", "/var/lib/dpkg", "/var/lib/rpm", "/var/lib/sss"];
/// System folders in which people also keep data of their own.
const SHARED_FOLDERS: &[&str] = &["/opt", "/usr/local", "/usr/src"];
/// The variables that locate software: paths, or lists of them.
pub const LOCATORS: &[&str] = &[
    "CLASSPATH",
    "CMAKE_PREFIX_PATH",
    "CONDA_PREFIX",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "CUDA_HOME",
    "CUDA_PATH",
    "C_INCLUDE_PATH",
    "GEM_HOME",
    "GEM_PATH",
    "GOROOT",
    "JAVA_HOME",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "LIBRARY_PATH",
    "NODE_PATH",
    "PATH",
    "PERL5LIB",
    "PKG_CONFIG_PATH",
    "PYENV_ROOT",
    "PYTHONHOME",
    "PYTHONPATH",
    "RUSTUP_HOME",
    "R_HOME",
    "R_LIBS",
    "R_LIBS_SITE",
    "R_LIBS_USER",
    "VIRTUAL_ENV",
];
const INSTALL_FOLDERS: &[&str] = &[
    ".julia",
    ".m2",
    ".nvm",
    ".pyenv",
    ".rustup",
    ".sdkman",
    ".venv",
    "__pypackages__",
    "anaconda3",
    "conda-meta",
    "dist-packages",
    "mambaforge",
    "micromamba",
    "miniconda3",
    "miniforge3",
    "node_modules",
    "site-library",
    "site-packages",
];
const INSTALL_MARKS: &[&str] =
    &["/lib/python2.", "/lib/python3", "/lib64/python3", "/lib/R/", "/lib/jvm/", "/pyvenv.cfg"];
const SOURCE_ENDINGS: &[&str] = &[
    "asm", "awk", "bash", "c", "cc", "cjs", "clj", "cmake", "cpp", "cs", "cu", "cuh", "cxx", "do", "ex", "exs", "f",
    "f03", "f77", "f90", "f95", "go", "groovy", "h", "hh", "hpp", "hs", "hxx", "inc", "ipynb", "java", "jl", "js",
    "kt", "lua", "m", "mjs", "mk", "ml", "nf", "php", "pl", "pm", "pxd", "py", "pyi", "pyx", "qmd", "r", "rb", "rmd",
    "rs", "s", "scala", "sed", "sh", "smk", "sql", "swift", "tcl", "ts", "zig", "zsh",
];
const BUILD_FILES: &[&str] = &[
    "cargo.lock",
    "cargo.toml",
    "cmakelists.txt",
    "evarc.toml",
    "gnumakefile",
    "go.mod",
    "go.sum",
    "justfile",
    "makefile",
    "meson.build",
    "package.json",
    "pom.xml",
    "pyproject.toml",
    "requirements.txt",
    "setup.cfg",
    "snakefile",
];
const COMPILED_ENDINGS: &[&str] = &["a", "class", "jar", "o", "pyc", "rlib", "so", "wasm"];
const DATA_ENDINGS: &[&str] = &[
    "arrow",
    "ckpt",
    "csv",
    "fasta",
    "fastq",
    "gguf",
    "h5",
    "hdf5",
    "jpeg",
    "jpg",
    "json",
    "jsonl",
    "nc",
    "npy",
    "npz",
    "onnx",
    "parquet",
    "pkl",
    "png",
    "pt",
    "safetensors",
    "sqlite",
    "tsv",
    "txt",
    "wav",
    "xlsx",
];
/// Hidden folders that hold downloaded data and models rather than settings.
const DATA_CACHES: &[&str] = &["huggingface", "torch", "kagglehub", "openml", "datasets"];

/// Installed software and system settings. A project that lies inside `/usr` or `/opt` is neither.
pub fn is_software(path: &[u8], project: &[u8]) -> bool {
    let in_system = |folder: &&str| {
        let project_is_inside = path::below(project, folder.as_bytes()).is_some_and(|rest| !rest.is_empty());
        path::is_within(path, folder) && !(project_is_inside && path::is_within(path, project))
    };
    let own_part = path::below(path, project).map_or(path, |rest| &path[path.len().saturating_sub(rest.len() + 1)..]);
    let has_mark_at = |slash: usize| INSTALL_MARKS.iter().any(|mark| own_part[slash..].starts_with(mark.as_bytes()));
    path::has_component(own_part, INSTALL_FOLDERS)
        || memchr::memchr_iter(b'/', own_part).any(has_mark_at)
        || SYSTEM_FOLDERS.iter().chain(SYSTEM_STATE).any(in_system)
            && !(SHARED_FOLDERS.iter().any(in_system) && is_own_data(path))
}

fn is_own_data(path: &[u8]) -> bool {
    ends_in(path, DATA_ENDINGS) && !path::has_component(path, &["lib", "lib64", "share", "etc", "include"])
}

/// Program text, by its name.
pub fn is_source(path: &[u8]) -> bool {
    let name = path::name(path);
    ends_in(path, SOURCE_ENDINGS) || BUILD_FILES.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}

fn is_code(path: &[u8], entry: &Entry) -> bool {
    let executable =
        matches!(entry.node, Node::File(_) | Node::Sparse(_) | Node::Outline(_)) && entry.mode & 0o100 != 0;
    is_source(path)
        || ends_in(path, COMPILED_ENDINGS)
        || path::name(path).windows(4).any(|four| four == b".so.")
        || path::has_component(path, &["__pycache__", ".git"])
        || executable && !ends_in(path, DATA_ENDINGS)
}

fn ends_in(path: &[u8], endings: &[&str]) -> bool {
    let ending = path::extension(path);
    endings.iter().any(|known| ending.eq_ignore_ascii_case(known.as_bytes()))
}

fn is_setting(path: &[u8]) -> bool {
    path.contains_str("/.") && !path::has_component(path, DATA_CACHES) && !ends_in(path, &["csv", "tsv", "txt"])
}

/// A folder is of the instance layer when all the files that it is known to hold are.
pub fn of_file(path: &[u8], entry: &Entry, project: &[u8]) -> Layer {
    if entry.package.is_some() || is_software(path, project) {
        return Layer::Support;
    }
    let inside = path::is_within(path, project);
    let is_data = if entry.is_dir() { holds_only_data(path, entry) } else { !is_code(path, entry) };
    // A hidden folder above the project hides nothing that lies beside the project.
    let shared = path::ancestors(path).find(|dir| path::is_within(project, dir)).map_or(0, |dir| dir.len() - 1);
    let in_program_folder =
        path::parent(path).is_some_and(|dir| matches!(&**path::name(dir), b"bin" | b"lib" | b"lib64"));
    match (inside, is_data) {
        (true, true) if in_program_folder && matches!(entry.node, Node::Link(_)) => Layer::Implementation,
        (true, true) => Layer::Instance,
        (true, false) => Layer::Implementation,
        (false, true) if entry.exists() && !in_program_folder && !is_setting(&path[shared..]) => Layer::Instance,
        (false, _) => Layer::Support,
    }
}

fn holds_only_data(dir: &[u8], entry: &Entry) -> bool {
    let names = entry.order.as_deref().unwrap_or_default();
    !names.is_empty() && !names.iter().any(|listed| is_code(&path::join(dir, &listed.0), &Entry::absent()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(path: &str, project: &str) -> Layer {
        of_file(path.as_bytes(), &Entry::new(Node::Outline(1), 0o644, 0), project.as_bytes())
    }

    #[test]
    fn data_is_an_instance_wherever_it_lies() {
        for path in ["/p/in.csv", "/p/corpus", "/scratch/x.bin", "/opt/sets/a.csv", "/h/.cache/huggingface/blobs/ab"] {
            assert_eq!(layer(path, "/p"), Layer::Instance, "{path}");
        }
        assert_eq!(layer("/tmp/.work/data/x.bin", "/tmp/.work/p"), Layer::Instance);
    }

    #[test]
    fn code_is_the_implementation_only_inside_the_project() {
        assert_eq!(layer("/p/train.py", "/p"), Layer::Implementation);
        assert_eq!(layer("/usr/src/app/train.py", "/usr/src/app"), Layer::Implementation);
        for path in ["/p/env/lib/python3.11/site-packages/x.py", "/q/lib/libx.so.1", "/etc/hosts", "/h/.gitconfig"] {
            assert_eq!(layer(path, "/p"), Layer::Support, "{path}");
        }
        assert_eq!(layer("/usr/bin/sort", "/"), Layer::Support);
    }
}
