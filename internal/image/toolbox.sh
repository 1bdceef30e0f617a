#!/bin/sh
# Adds to the toolbox image what Debian does not package. Runs inside it.
set -eu
umask 022
classes=$1

pip install --quiet --no-cache-dir --only-binary :all: --cert /tmp/host-roots.pem uv==0.12.21

# Debian's JRE has the compiler's module, though not its launcher.
java --module jdk.compiler/com.sun.tools.javac.Main -d "$classes" /tmp/Get.java

rm /tmp/host-roots.pem /tmp/Get.java
