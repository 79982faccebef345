// A fixed chain of calls, through an interface, an allocation and native code.
public class Chain {
    interface Step { long take(long n); }
    static final class Odd implements Step { public long take(long n) { return third(n) + 1; } }
    static final class Even implements Step { public long take(long n) { return third(n) + 2; } }
    static final class Rest implements Step { public long take(long n) { return third(n) + 3; } }
    static final Step[] STEPS = {new Odd(), new Even(), new Rest()};
    static Object kept;

    static long third(long n) {
        kept = new long[(int) (n & 15)];
        return (n & 63) == 0 ? System.nanoTime() : n * n;
    }

    static long second(long n) {
        long sum = 0;
        for (int i = 0; i < 100; i++) sum += STEPS[i % 3].take(n + i);
        return sum;
    }

    static long first(long n) { return second(n) + second(n + 1); }

    public static void main(String[] words) {
        long sum = 0;
        for (int i = 0; i < 600000; i++) sum += first(i);
        System.out.println(sum);
    }
}
