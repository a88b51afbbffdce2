#!/usr/bin/env bash
# Builds keycap in a clone of this repository's last commit, installs it under a prefix and from its
# Debian package, deletes the clone, and checks both installations. It writes only to a temporary folder.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/setup.sh

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/prefix root=$scratch/root package=$scratch/keycap.deb

die() {
    echo "package: $*" >&2
    exit 1
}

# expect_text WHAT TEXT WANTED...
expect_text() {
    local wanted
    for wanted in "${@:3}"; do
        grep -qwF -- "$wanted" <<<"$2" || die "$1 lacks \"$wanted\""
    done
}

install_from_clone() (
    git clone --quiet "file://$PWD" "$scratch/clone"
    cd "$scratch/clone"
    build build keycap
    cmake --install build --prefix "$prefix" >/dev/null
    cpack --config build/CPackConfig.cmake
    mv build/keycap_*.deb "$package"
    rm -rf "$scratch/clone"
)

# dpkg with a root and a database of its own. The host supplies the libraries.
dpkg_in_root() {
    mkdir -p "$root/etc" "$root/var/lib/dpkg"
    PATH=$PATH:/usr/sbin:/sbin fakeroot dpkg --root="$root" --log=/dev/null \
        --path-include='*' --force-script-chrootless --force-depends "$@" \
        >"$scratch/dpkg.log" 2>&1 ||
        die "dpkg $*: $(<"$scratch/dpkg.log")"
}

# tell_story PREFIX: the demo, on nothing but the installed program and the installed example.
tell_story() {
    local stage
    stage=$(mktemp -d -p "$scratch")
    mkdir "$stage/docs" "$stage/tests"
    cp docs/demo.sh "$stage/docs"
    ln -s "$1/share/doc/keycap/conf" "$stage/conf"
    printf 'build_dir=%q; install_for() { :; }; build() { :; }\n' "$1/bin" >"$stage/tests/setup.sh"
    "$stage/docs/demo.sh" | grep 'were accepted'
}

# The man page must name each command and option of the help, and each setting of the full example.
check_man_page() {
    local page=$1/share/man/man1/keycap.1.gz keycap=$1/bin/keycap commands options settings
    mandoc -T lint -W warning "$page"
    mapfile -t commands < <("$keycap" --help | grep -oP '^ +keycap \K[a-z]+' | sort -u)
    mapfile -t options < <(for command in '' "${commands[@]}"; do
        "$keycap" ${command:+"$command"} --help
    done | grep -oP -- '--[a-z][a-z-]*' | sort -u)
    mapfile -t settings < <(grep -oP '^[ #-]*\K[a-z_]+(?=:( |$))' conf/keycap.yaml |
        grep -vx true | sort -u)
    ((${#commands[@]} && ${#options[@]} && ${#settings[@]})) || die "found nothing to look up"
    expect_text "the man page" "$(mandoc -T ascii "$page" | sed 's/.\x08//g')" \
        "$("$keycap" --version)" "${commands[@]/#/keycap }" "${options[@]}" "${settings[@]}"
}

check_unit() {
    local unit=$1/lib/systemd/system/keycap.service complaints
    # It only warns of a setting that it does not know.
    complaints=$(MANPATH=$1/share/man systemd-analyze verify "$unit" 2>&1) || die "$complaints"
    [[ $complaints != *keycap* ]] || die "$complaints"
    systemd-analyze security --offline=true --threshold=20 "$unit" | tail -n 1
    expect_text "the unit" "$(<"$unit")" User=keycap "ExecStart=$1/bin/keycap"
}

check_dependencies() {
    local library owner depends
    depends=$(dpkg-deb --field "$package" Depends)
    echo "Depends: $depends"
    for library in $(objdump -p "$root/usr/bin/keycap" | awk '$1 == "NEEDED" { print $2 }'); do
        owner=$(dpkg-query --search "*-linux-gnu*/$library" | sed -n '1s/:.*//p')
        expect_text Depends "$depends" "$owner"
    done
}

check_package() {
    local config=$root/etc/keycap/keycap.yaml
    dpkg_in_root --install "$package"
    check_dependencies
    grep -q '^keycap:.*nologin$' "$root/etc/passwd" || die "the package made no user"
    expect_text "the package's unit" "$(<"$root/usr/lib/systemd/system/keycap.service")" \
        'ExecStart=/usr/bin/keycap --config /etc/keycap/keycap.yaml'
    (cd "$root" && usr/bin/keycap check etc/keycap/keycap.yaml)
    tell_story "$root/usr"

    echo 'threads: 3' >>"$config"
    dpkg_in_root --install "$package"
    dpkg_in_root --remove keycap
    expect_text "the edited configuration" "$(<"$config")" 'threads: 3'
    dpkg_in_root --purge keycap
    [[ -z $(find "$root" -name '*keycap*') ]] || die "purging left $(find "$root" -name '*keycap*')"
}

install_for package
install_from_clone

echo "Checking the installation under a prefix"
check_man_page "$prefix"
check_unit "$prefix"
tell_story "$prefix"

echo "Checking the Debian package"
check_package
