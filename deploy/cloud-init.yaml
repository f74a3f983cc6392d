#cloud-config
# Joins a machine to a farm as a worker. Its image needs only curl and, for GPUs, NVIDIA's driver.
# Replace JOIN_STRING. Unless the image has rnvcc installed, also replace TARBALL_URL with the place
# where you keep the tarball.
write_files:
  - path: /etc/rnvcc/worker.join
    permissions: "0600"
    content: |
      JOIN_STRING
runcmd:
  - |
    set -e
    if ! command -v rnvcc-worker; then
      curl --fail --silent --show-error --location --retry 5 'TARBALL_URL' |
        tar --extract --gzip --directory /usr/local --strip-components 1 --no-same-owner \
          --no-overwrite-dir
      systemd-sysusers rnvcc-worker.conf
      if [ -e /etc/apparmor.d/abi/4.0 ] && aa-enabled --quiet; then
        ln -sf /usr/local/share/rnvcc/apparmor/rnvcc-worker /etc/apparmor.d/
        apparmor_parser --replace /etc/apparmor.d/rnvcc-worker
      fi
    fi
    systemctl enable --now --no-block rnvcc-worker
