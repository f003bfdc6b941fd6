"""A real sshd on loopback. Each key logs in to its own "host": its own home and PATH."""

import getpass
import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tutti_native.process import kill_group, run, which
from tutti_native.waiting import wait_until


class Sshd(ExitStack):
    def __init__(self, folder, extra=""):
        super().__init__()
        self.folder = folder
        self.config = folder / "ssh_config"
        self._key("server")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        settings = f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {folder}/server
            AuthorizedKeysFile {folder}/authorized_keys
            PidFile none
            StrictModes no
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            PermitUserEnvironment yes
            {extra}
        """
        (folder / "sshd_config").write_text(settings)
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        log = self.enter_context((folder / "sshd.log").open("w"))
        argv = [which("sshd"), "-D", "-e", "-f", folder / "sshd_config"]
        self.callback(kill_group, subprocess.Popen(argv, stderr=log, start_new_session=True))
        wait_until(lambda: "listening" in Path(log.name).read_text(), 60, "sshd to listen")

    def _key(self, name):
        run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], timeout=60)
        return (self.folder / f"{name}.pub").read_text()

    def cache_of(self, name):
        return self.folder / f"{name}-cache"

    def add_host(self, name, path="/usr/bin:/bin", *, authorised=True, up=True):
        key, port = self._key(name), self.port
        if authorised:
            home = f'environment="HOME={self.folder}",environment="PATH={path}"'
            cache = f'environment="XDG_CACHE_HOME={self.cache_of(name)}"'
            with (self.folder / "authorized_keys").open("a") as keys:
                keys.write(f"{home},{cache} {key}")
        if not up:
            deaf = self.enter_context(socket.socket())
            deaf.bind(("127.0.0.1", 0))
            port = deaf.getsockname()[1]
        with self.config.open("a") as config:
            config.write(f"""
                Host {name}
                    HostName 127.0.0.1
                    Port {port}
                    User {getpass.getuser()}
                    IdentityFile {self.folder}/{name}
                    IdentitiesOnly yes
                    UserKnownHostsFile {self.folder}/known_hosts
                    StrictHostKeyChecking accept-new
            """)
