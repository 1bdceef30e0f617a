#!/bin/bash
# Waits for the auto-scaling group to end this machine, drains it, and then lets it go.
# If the drain never ends, the hook's own timeout does that.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. "$(dirname "$(readlink -f "$0")")/lib.sh"

until [ "$(metadata autoscaling/target-lifecycle-state)" = Terminated ]; do
	sleep 5
done

# Nomad drains its node on SIGTERM, and exits when only system jobs are left.
nomad=$(systemctl show --property=MainPID --value nomad)
if [ "$nomad" != 0 ]; then
	kill -TERM "$nomad"
	while [ -e "/proc/$nomad" ]; do
		sleep 1
	done
fi

# It also exits if it cannot reach its servers. Then the next attempt asks again.
if compgen -G '/var/lib/yurt/vms/slots/*' >/dev/null; then
	fail 'this host still has slots'
fi

instance=$(metadata instance-id)
aws autoscaling complete-lifecycle-action --auto-scaling-group-name "$GROUP" --lifecycle-hook-name "$HOOK" \
	--instance-id "$instance" --lifecycle-action-result CONTINUE
