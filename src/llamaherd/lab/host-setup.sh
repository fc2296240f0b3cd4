# Runs once inside every new host, from /lab, which also holds the files named here.
cd /lab || exit
cp hosts hostname environment /etc/
cp ca.crt /etc/ssl/certs/ca-certificates.crt
cp ca.crt /usr/local/share/ca-certificates/lab.crt
install -m 600 host_key /etc/ssh/ssh_host_ed25519_key
install -m 644 host_key.pub /etc/ssh/ssh_host_ed25519_key.pub
install -m 700 -o ops -g ops -d /home/ops/.ssh
install -m 600 -o ops -g ops authorized_keys /home/ops/.ssh/

echo "Defaults env_file=/etc/environment" > /etc/sudoers.d/lab
if [ -s password ]; then
  printf "ops:%s\n" "$(cat password)" | chpasswd
  echo "ops ALL=(ALL) ALL" >> /etc/sudoers.d/lab
else
  echo "ops ALL=(ALL) NOPASSWD: ALL" >> /etc/sudoers.d/lab
fi
