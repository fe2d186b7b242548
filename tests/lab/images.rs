//! Container images, made of this machine's programs.

use super::{Lab, needs, tool};

/// Copies these programs and their libraries into `../NAME`.
pub fn root_with(lab: &Lab, name: &str, programs: &str) {
    lab.sh(&format!(
        "mkdir -p ../{name}/etc; cp -L --parents {programs} $(ldd {programs} | grep -o ' /[^ :]*\\|\t/[^ :]*' | sort -u) ../{name}"
    ));
}

/// Makes `../layout` with the image `IMAGE`, which has a layer for each of these folders beside the project.
pub fn build(lab: &Lab, image: &str, layers: &[&str], config: &str) {
    needs("umoci", "umoci");
    let add = |layer| format!("tar -C {layer} -cf layer.tar .; umoci raw add-layer --image layout:{image} layer.tar\n");
    lab.sh(&format!(
        "set -e; cd ..; [ -d layout ] || umoci init --layout layout; umoci new --image layout:{image}
        {}umoci config --image layout:{image} {config}; rm layer.tar",
        String::from_iter(layers.iter().map(add))
    ));
}

/// The image `numpy`, whose entry point is Python.
pub fn with_numpy(lab: &Lab) {
    root_with(lab, "python", "/usr/bin/python3 /usr/lib/python3*/lib-dynload/_ctypes.*.so /usr/bin/apt-config");
    lab.sh(&format!(
        "cp -r --parents /usr/lib/python3.* ../python; mkdir -p ../numpy/opt; cp -r {} ../numpy/opt/site",
        tool("numpy-2.1.3").display()
    ));
    lab.sh("cp -L --parents /lib/*-gnu/libpthread.so.0 /lib/*-gnu/libdl.so.2 /lib/*-gnu/librt.so.1 ../python");
    build(lab, "numpy", &["python", "numpy"], "--config.env PYTHONPATH=/opt/site --config.entrypoint python3");
}
