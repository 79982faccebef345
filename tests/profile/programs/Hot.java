import java.util.zip.Deflater;

/** Hot Java that calls native code: the compression runs in zlib. */
public class Hot {
    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static int compress(Deflater deflater, byte[] block) {
        deflater.reset();
        deflater.setInput(block);
        deflater.finish();
        return deflater.deflate(new byte[block.length]);
    }

    public static void main(String[] arguments) {
        Deflater deflater = new Deflater();
        byte[] block = new byte[8192];
        long sum = 0, end = System.nanoTime() + 1_000_000_000L * Integer.parseInt(arguments[0]);
        while (System.nanoTime() < end)
            sum += fibonacci(20) + compress(deflater, block);
        System.out.println(sum);
    }
}
