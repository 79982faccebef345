#!/bin/busybox sh
# The guest's only job. It leaves each command's output in /out, and copies that to the disk.
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin HOME=/out
mkdir -p /proc /sys /dev /tmp /out
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
ulimit -c unlimited

finish() {
    tar -cf /dev/nvme0n1 -C /out .
    sync
    poweroff -f
}

(sleep 60 && ps && finish) &

# keep NAME COMMAND...
keep() {
    name=$1
    shift
    "$@" >"$name.out" 2>"$name.err"
    echo $? >"$name.status"
    echo "$PWD/$name at $(cut -d' ' -f1 /proc/uptime) s"
}

# Until the process $1 has $2 threads, all asleep.
await_sleep() {
    until [ "$(cat /proc/"$1"/task/*/stat | grep -c ') S ')" = "$2" ]; do usleep 20000; done
}

# On ARM, the first two seconds of sampling can go to the analysis of the C library.
for pair in arm64:1 arm:3; do
    cpu=${pair%:*} seconds=${pair#*:}
    mkdir /out/$cpu
    cd /out/$cpu || break

    mkfifo /tmp/$cpu
    /$cpu/parked </tmp/$cpu >parked.out &
    exec 3>/tmp/$cpu
    until grep -q ready parked.out; do usleep 20000; done
    await_sleep $! 3
    cp /proc/$!/smaps smaps
    keep pid unspool pid --format=json $!
    echo c >&3
    wait $!
    keep dump unspool dump --format=json core

    /$cpu/waiting >waiting.out &
    await_sleep $! 5
    keep waiting-pid unspool pid --format=json $!
    keep wall unspool record -o wall.rec --wall -d 0.3 -p $!
    keep still-waiting kill $!

    /$cpu/busy loop &
    keep suspend unspool record -o suspend.rec --method=suspend -d "$seconds" -p $!
    kill $!

    keep record unspool record -o perf.rec --method=perf -F 499 -- /$cpu/busy
    keep report unspool report --format=json perf.rec
    keep perf perf record --no-bpf-event -e cpu-clock -F 499 --call-graph=dwarf /$cpu/busy
done
cd /out/arm64 && keep self /arm64/portable && keep sframe /arm64/sframe
finish
