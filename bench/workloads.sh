# The real programs that walkers are measured in. Each function runs one, after the words that it is
# given: `in_bash env A=1` runs `env A=1 bash ...`.

in_objdump() {
    local library
    library=$(g++ -print-file-name=libstdc++.so)
    BENCH_NAME=objdump "$@" objdump -d "$library" "$library" "$library" "$library" | sed -n '/^Sampling/,$p' | sed '1i\\'
}

in_bash() {
    BENCH_NAME=bash "$@" bash -c 'for i in {1..300}; do a[i]=${PWD//e/$i}; [[ ${a[i]} = *9* ]]; done; :'
}

in_perl() {
    "$@" perl -e 'for (1..6) { my %h = map { ("k$_" => [$_]) } 1..50000; @k = sort keys %h }'
}

in_short_python() {
    BENCH_NAME='a short CPython run' PYTHONMALLOC=malloc "$@" /usr/bin/python3 -c 'import json'
}

in_python() {
    BENCH_NAME=CPython PYTHONMALLOC=malloc "$@" /usr/bin/python3 -c 'import ast, argparse
for _ in range('"${rounds:-6}"'): ast.dump(ast.parse(open(argparse.__file__).read()))'
}

in_python_with_extensions() {
    BENCH_NAME='CPython with extension modules' PYTHONMALLOC=malloc "$@" /usr/bin/python3 -c '
import decimal, hashlib, json, lzma, sqlite3
for _ in range('"${rounds:-6}"'):
    base = sqlite3.connect(":memory:")
    base.create_function("digest", 1, lambda text: hashlib.sha1(text.encode()).hexdigest())
    base.execute("create table t (k primary key, v)")
    base.executemany("insert into t values (?, ?)",
                     ((i, str(decimal.Decimal(i).sqrt())) for i in range(2000)))
    rows = base.execute("select digest(v), v from t order by 1").fetchall()
    lzma.compress(json.dumps(json.loads(json.dumps(rows))).encode(), preset=0)'
}

in_compiler() {
    echo '#include <regex>
          bool f(const char *s) { return std::regex_match(s, std::regex("a+")); }' |
        g++ -E -x c++ - -o "$built/work.ii"
    "$@" "$(g++ -print-prog-name=cc1plus)" -quiet -fpreprocessed "$built/work.ii" -o /dev/null
}
