# shellcheck shell=bash
# What docs/demo.sh, the tests' scripts and .ci/run share: Debian's packages, and the build.
# Source it from the project's root.

# shellcheck disable=SC2034 # read by the scripts that source this one
build_dir=${KEYCAP_BUILD_DIR:-build}

install_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# install_for demo|tests|package|dashboard|ci: each needs what the demo does, and ci needs everything.
install_for() {
    local packages=(gcc libc6-dev make cmake pkg-config libevent-dev libhiredis-dev libjemalloc-dev
        libssl-dev libxxhash-dev libyaml-dev uthash-dev libzstd-dev libjansson-dev liblzf-dev
        redis-server redis-tools)
    if [[ $1 =~ tests|ci ]]; then
        packages+=(libcriterion-dev python3 python3-redis python3-rq openssl iproute2)
    fi
    if [[ $1 =~ tests|dashboard|ci ]]; then
        command -v node >/dev/null || packages+=(nodejs npm)
    fi
    if [[ $1 =~ package|ci ]]; then
        packages+=(git dpkg-dev fakeroot file man-db mandoc procps systemd)
    fi
    if [[ $1 =~ dashboard|ci ]]; then
        packages+=(chromium)
    fi
    if [[ $1 == ci ]]; then
        packages+=(clang clang-format clang-tidy libclang-rt-dev shellcheck flake8 mypy lua-check
            time)
    fi
    install_packages "${packages[@]}"
}

# ESLint and the browser's driver. Sets $tools to their folder, and lets node find them.
install_node_tools() {
    tools=$(realpath -m "$build_dir-tools")
    export NODE_PATH=$tools/node_modules
    mkdir -p "$tools"
    cp tests/dashboard/package.json "$tools"
    npm install --prefix "$tools" --no-package-lock --ignore-scripts --no-audit --no-fund \
        --prefer-offline --loglevel=error >/dev/null
}

# configure DIRECTORY [CMAKE_OPTION...]
configure() {
    cmake -S . -B "$@" -DCMAKE_BUILD_TYPE=Release -DCMAKE_RULE_MESSAGES=OFF >/dev/null
}

# build DIRECTORY TARGET [CMAKE_OPTION...]
build() {
    echo "Building $2 in $1"
    configure "$1" "${@:3}"
    cmake --build "$1" --target "$2" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# run_ctest DIRECTORY [CTEST_OPTION...]
run_ctest() {
    ctest --test-dir "$@" --output-on-failure --no-tests=error --timeout 600
}
