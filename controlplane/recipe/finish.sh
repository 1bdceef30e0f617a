#!/bin/sh
# Follows account.sh, in the same shell.
mkdir -p /home/user /code /usr/local
chown -R "user:$(id -g user)" /home/user
chmod -R 777 /code /usr/local
