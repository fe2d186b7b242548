# shellcheck shell=sh
# AES throughput, in a table under a banner.
runs openssl speed -seconds 1 -bytes 8192 -evp aes-128-ctr
change_cpu_speed
figure() { awk '/^AES-128-CTR/ { print $2 + 0 }' stdout; }
