// Managed code that calls C, which calls back, and that spends time in precompiled libraries.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

static class Hot {
    delegate int Comparer(IntPtr a, IntPtr b);

    [DllImport("libc")]
    static extern void qsort(int[] items, UIntPtr count, UIntPtr size, Comparer compare);

    static long total;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Burn() {
        for (int i = 0; i < 2000; i++)
            total += i.ToString().Length;
    }

    static int Compare(IntPtr a, IntPtr b) {
        Burn();
        return Marshal.ReadInt32(a) - Marshal.ReadInt32(b);
    }

    static void Main(string[] words) {
        var end = Environment.TickCount64 + 1000 * int.Parse(words[0]);
        while (Environment.TickCount64 < end)
            qsort(new int[64], (UIntPtr)64, (UIntPtr)4, Compare);
    }
}
