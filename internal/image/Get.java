import java.io.IOException;
import java.io.InputStream;
import java.net.URI;

/** Prints the body at a URL, with the JRE's default trust. */
public final class Get {
    public static void main(String[] args) throws IOException {
        try (InputStream body = URI.create(args[0]).toURL().openStream()) {
            body.transferTo(System.out);
        }
        System.out.flush();
    }
}
