#!/bin/busybox sh
# shellcheck shell=sh
# The first process of the test guest. It leases an address on each interface, takes the default route from the one
# that the seed gives DHCP, and serves a shell on the ports 22, 80 and 8080.
/bin/busybox --install -s /bin
mkdir -p /dev /etc /proc /seed /sys /tmp
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
while read -r module; do insmod "$module"; done </modules/order

for disk in /dev/vd?; do
  mount -t iso9660 -o ro "$disk" /seed 2>/dev/null && break
done

cat >/etc/lease <<'END'
#!/bin/sh
[ "$1" = bound ] || exit 0
ip address add "$ip/$mask" dev "$interface"
echo "$router" >"/tmp/$interface.router"
if grep -q "\"dhcp4\":true,\"match\":{\"macaddress\":\"$(cat "/sys/class/net/$interface/address")" /seed/network-config
then
  ip route add default via "$router"
fi
END
chmod +x /etc/lease
ip link set lo up
for path in /sys/class/net/eth*; do
  ip link set "${path##*/}" up
  udhcpc -q -i "${path##*/}" -s /etc/lease
done

# Nothing but the power button is ever pressed.
for input in /dev/input/event*; do
  { dd bs=24 count=1 of=/dev/null 2>/dev/null && echo "guest: powering off" && poweroff -f; } <"$input" &
done
for port in 22 80 8080; do nc -ll -p $port -e sh & done
until [ "$(netstat -ltn | grep -c LISTEN)" = 3 ]; do usleep 50000; done
echo "guest: ready"
while :; do sleep 3600; done
