# shellcheck shell=sh
# Sets cargo up for other targets. The scripts beside it read it in, from the root of the repository.

cross=${EVARC_CROSS:-/var/tmp/evarc-tests/cross}
# The newest for which conda-forge has both foreign standard libraries.
rust_version=1.94.0
# On a machine of either kind, the other one.
case $(uname -m) in
    x86_64) foreign=aarch64 foreign_debian=arm64 ;;
    *) foreign=x86_64 foreign_debian=amd64 ;;
esac
export CARGO_TARGET_DIR="$PWD/target/foreign"

# shellcheck source=tests/debian.sh
. tests/debian.sh
[ -w "$cross" ] || as_root install -d -o "$(id -u)" "$cross"

# Takes the compiler at hand if it has these targets, and else one from conda-forge.
use_rust() {
    libraries='' lacking=''
    for target in "$@"; do
        libraries="$libraries rust-std-$target=$rust_version"
        [ -d "$(rustc --print target-libdir --target "$target")" ] || lacking="$lacking $target"
    done
    [ -n "$lacking" ] || return 0
    for target in "$@"; do
        [ -d "$cross/rust/lib/rustlib/$target" ] && continue
        conda=$(find_conda) || {
            echo "$0: run \`rustup target add$lacking\`, or install micromamba" >&2
            return 1
        }
        action=$([ -d "$cross/rust" ] && echo install || echo create)
        # shellcheck disable=SC2086
        "$conda" "$action" -q -y -p "$cross/rust" --override-channels -c conda-forge "rust=$rust_version" $libraries > /dev/null
    done
    export RUSTC="$cross/rust/bin/rustc"
    # That compiler would link with a C library of its own.
    export "CARGO_TARGET_$(uname -m | tr '[:lower:]' '[:upper:]')_UNKNOWN_LINUX_GNU_LINKER=cc"
}

# For static programs of the other Linux.
use_foreign_gcc() {
    install_packages "gcc-$(echo "$foreign" | tr _ -)-linux-gnu" "libc6-dev-$foreign_debian-cross"
    setting=CARGO_TARGET_$(echo "$foreign" | tr '[:lower:]' '[:upper:]')_UNKNOWN_LINUX_GNU
    export "CC_${foreign}_unknown_linux_gnu=$foreign-linux-gnu-gcc" "${setting}_LINKER=$foreign-linux-gnu-gcc"
    export "${setting}_RUSTFLAGS=-C target-feature=+crt-static"
}

use_python_tools() {
    install_packages python3-venv
    [ -d "$cross/python" ] || /usr/bin/python3 -m venv "$cross/python"
    "$cross/python/bin/pip" install -q "$@"
    PATH=$cross/python/bin:$PATH
}
