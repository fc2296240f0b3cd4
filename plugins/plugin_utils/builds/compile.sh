# Builds one component of llama.cpp and packs it as WORK/KEY.tar. Run again, it resumes.
# The last two lines of output are the CPU time used, and the size and checksum of the result.
# usage: compile.sh WORK KEY CONFIGURATION ARCHIVE TOOLCHAIN JOBS TARGET FILES CMAKE_OPTION...
work=$1 key=$2 build=$1/$3 archive=$4 toolchain=$5 jobs=$6 target=$7 files=$8
shift 8
exec 2>&1
umask 022
export LC_ALL=C NINJA_STATUS='[%f/%t] ' PATH="$toolchain/bin:$PATH"
# Without this, CMake would report the commit of any repository that happens to enclose the source.
export GIT_CEILING_DIRECTORIES="$work"

# Standard input closes when the control machine goes away, and then nobody wants the compilers to go on.
exec 8<&0 < /dev/null
(cat; kill 0) <&8 > /dev/null 2>&1 &

# If memory runs out, the compiler goes, not the model being served.
echo 1000 > /proc/self/oom_score_adj

mkdir -p "$work/started"
touch "$work/started/$key"
# The compilers of an interrupted run may still be finishing.
exec 9> "$work/lock"
flock 9

source=${archive%.tar.gz}
if [ ! -d "$source" ]; then
    mkdir -p "$source.part"
    tar -xzf "$archive" -C "$source.part" --no-same-owner --exclude='*.gguf'
    sync -f "$source.part"
    mv "$source.part" "$source"
fi

# Most of the compile is JSON, HTTP and template code that inference never waits for.
[ -e "$work/quick.cmake" ] || cat > "$work/quick.cmake" << 'END'
add_compile_options("$<$<IN_LIST:$<TARGET_PROPERTY:NAME>,llama-common;cpp-httplib;server-context;llama-server-impl;llama-cli-impl;llama-completion-impl;llama-bench-impl;llama-perplexity-impl>:-O1>")
END

compile() {
    mkdir -p "$build"
    [ -e "$build/boot_id" ] || cat /proc/sys/kernel/random/boot_id > "$build/boot_id"
    cmake -S "$source" -B "$build" -G Ninja "-DCMAKE_PROJECT_llama.cpp_INCLUDE=$work/quick.cmake" "$@" &&
        ninja -C "$build" -j "$jobs" "$target"
}
# A power cut can leave empty files that Ninja takes for finished ones.
if ! compile "$@"; then
    [ "$(cat "$build/boot_id")" != "$(cat /proc/sys/kernel/random/boot_id)" ]
    rm -rf "$build"
    compile "$@"
fi

packed=$work/$key
rm -rf "$packed"
mkdir "$packed"
cd "$build/bin"
for file in $files; do
    case $file in
        *rpc-server) cp "$file" "$packed/ggml-rpc-server" ;; # older revisions call it rpc-server
        "lib$target.so") cp -L "$file" "$packed" ;; # a back end is loaded by this name alone
        *) cp -P "$file" "$packed" ;;
    esac
done

# What it links from the private toolchain travels with it, since only the builder has that.
ldd $files | sed -n 's/^\t.* => \(.*\) (0x.*/\1/p' | sort -u | while read -r library; do
    case $library in "$toolchain"/*) cp -L "$library" "$packed" ;; esac
done

tar -cf "$packed.tar" -C "$packed" .
rm -rf "$packed"
times
echo "$(stat -c %s "$packed.tar") $(sha256sum < "$packed.tar")"
