# Starts a server with workers, and then programs that fork, run others and load libraries.
cd /bed
settings=$(< nginx.conf)
echo "${settings/master_process off/worker_processes 2}" > workers.conf
/usr/sbin/nginx -p /bed -e /dev/null -c workers.conf &
until /usr/bin/curl -s http://127.0.0.1:{port}/hello/board; do /bin/sleep 0.2; done
for round in 1 2 3; do
	(/usr/bin/id -un; printf 'caf\351\n' | /usr/bin/iconv -f latin1 -t utf-8) | /usr/bin/tr a-z A-Z
done
kill -QUIT $!; wait $!
