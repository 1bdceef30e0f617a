#!/bin/sh
# Installs the code interpreter's server. Runs inside its image.
set -eu
umask 022

cp -r --no-preserve=mode /tmp/yurt_interpreter /usr/lib/python3/dist-packages/
python3 -m compileall -q /usr/lib/python3/dist-packages/yurt_interpreter
cp --no-preserve=mode /tmp/yurt-service.json /etc/

# Debian's pandas and matplotlib are built for this NumPy, and the kernel has it loaded.
# Left to itself, pip would replace it to suit the newest release of some other package.
python3 -c 'import numpy; print(f"numpy=={numpy.__version__}")' >/etc/pip-constraints.txt
printf '[install]\nconstraint = /etc/pip-constraints.txt\nroot-user-action = ignore\n' >/etc/pip.conf

cat >>/usr/lib/python3/dist-packages/numpy/_distributor_init.py <<'END'

# OpenBLAS takes QEMU's emulated processor for an Opteron, and dies on a 3DNow! instruction.
import os
import pathlib

if os.path.exists("/proc/cpuinfo") and "QEMU Virtual CPU" in pathlib.Path("/proc/cpuinfo").read_text():
    os.environ.setdefault("OPENBLAS_CORETYPE", "Nehalem")
END

# This builds the font cache.
HOME=/root python3 -c 'import matplotlib.font_manager'
