# shellcheck shell=sh disable=SC2016 # some of it is for another shell
# Builds one component of llama.cpp and packs it as WORK/KEY.tar. Run again, it resumes.
# The last two lines of output are the CPU time used, and the size and checksum of the result.
# It has hand_over and as_user from unprivileged.py.
# usage: compile.sh WORK KEY CONFIGURATION ARCHIVE TOOLCHAIN JOBS TARGET FILES FLAGS_CMAKE CMAKE_OPTION...
work=$1 key=$2 build=$1/$3 archive=$4 toolchain=$5 jobs=$6 target=$7 files=$8 flags=$9
shift 9
exec 2>&1
export LC_ALL=C NINJA_STATUS='[%f/%t] '
# Without this, CMake would report the commit of any repository that happens to enclose the source.
export GIT_CEILING_DIRECTORIES="$work"
with_tools() { as_user env PATH="$toolchain/bin:$PATH" "$@"; }

mkdir -p "$work/started"
touch "$work/started/$key"
# The compilers of an interrupted run may still be finishing.
exec 9> "$work/lock"
flock 9

source=${archive%.tar.gz}
if [ ! -d "$source" ]; then
    hand_over "$source.part"
    as_user tar -xz -C "$source.part" --no-same-owner --exclude='*.gguf' < "$archive"
    sync -f "$source.part"
    mv "$source.part" "$source"
fi
printf %s "$flags" | cmp -s - "$work/flags.cmake" || printf %s "$flags" > "$work/flags.cmake"

compile() {
    hand_over "$build"
    [ -e "$build/boot_id" ] || as_user cp /proc/sys/kernel/random/boot_id "$build"
    with_tools cmake -S "$source" -B "$build" -G Ninja "-DCMAKE_PROJECT_llama.cpp_INCLUDE=$work/flags.cmake" "$@" &&
        with_tools ninja -C "$build" -j "$jobs" "$target"
}
# A power cut can leave empty files that Ninja takes for finished ones.
if ! compile "$@"; then
    [ "$(as_user cat "$build/boot_id")" != "$(cat /proc/sys/kernel/random/boot_id)" ]
    rm -rf "$build"
    compile "$@"
fi

# What it links from the private toolchain travels with it, since only the builder has that.
pack='
packed=$1/packed toolchain=$2 target=$3 files=$4
rm -rf "$packed"; mkdir "$packed"; cd "$1/bin"
for file in $files; do
    case $file in
        *rpc-server) cp "$file" "$packed/ggml-rpc-server" ;; # older revisions call it rpc-server
        "lib$target.so") cp -L "$file" "$packed" ;; # a back end is loaded by this name alone
        *) cp -P "$file" "$packed" ;;
    esac
done
ldd $files | sed -n "s/^\t.* => \(.*\) (0x.*/\1/p" | sort -u | while read -r library; do
    case $library in "$toolchain"/*) cp -L "$library" "$packed" ;; esac
done
tar -c -C "$packed" .
rm -rf "$packed"
'
as_user sh -ec "$pack" sh "$build" "$toolchain" "$target" "$files" > "$work/$key.tar"
times
echo "$(stat -c %s "$work/$key.tar") $(sha256sum < "$work/$key.tar")"
