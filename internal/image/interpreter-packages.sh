#!/bin/sh
# Adds the code interpreter's packages to the base image. Runs inside it.
set -eu
umask 022
export DEBIAN_FRONTEND=noninteractive APT_CONFIG=/tmp/apt.conf
cd /tmp

[ -e sources.list ] || cp /etc/apt/sources.list .
[ -e host-roots.pem ] || cp /etc/ssl/certs/ca-certificates.crt host-roots.pem
mkdir -p lists/partial cache/archives/partial
cat >"$APT_CONFIG" <<'END'
Dir::Etc::SourceList "/tmp/sources.list";
Dir::State::Lists "/tmp/lists";
Dir::Cache "/tmp/cache";
Acquire::Languages "none";
Acquire::Retries "3";
Acquire::https::CAInfo "/tmp/host-roots.pem";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
DPkg::Options { "--force-unsafe-io"; };
END
apt-get update --error-on=any

# Debian makes these two depend on their optional parts: Tk, and through SciPy a C++ compiler. That is 650 MB.
apt-get download python3-fonttools python3-matplotlib
for package in python3-fonttools python3-matplotlib; do
	dpkg-deb --raw-extract "$package"_*.deb "$package"
	sed -Ei '/^Depends:/s/ (libjs-jquery|python3-(pil\.imagetk|scipy|sympy|fs|ufolib2|lxml|lz4|brotli|unicodedata2)|unicode-data)[^,]*(,|$)//g; /^Depends:/s/,$//' \
		"$package/DEBIAN/control"
	dpkg-deb -Znone --build "$package"
done
apt-get install --yes ./python3-fonttools.deb ./python3-matplotlib.deb \
	python3-ipython python3-pandas python3-tornado python3-requests python3-openpyxl libopenblas0-pthread
