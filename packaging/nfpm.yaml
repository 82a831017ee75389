# The .deb and the .rpm. packaging/build runs nfpm in a directory where
# tree/ is laid out as /usr, and packaging/ is a copy of this one.
name: fetchagent
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
section: science
priority: optional
maintainer: ${MAINTAINER}
description: |
  BOINC client that asks for work that each GPU can run
  fetchagent tells volunteer computing projects the truth about each graphics
  card, sizes its requests by device, checks the replies, and says why when no
  work comes. It runs tasks itself, or looks after the stock BOINC client.

  Installing it starts nothing and contacts nobody.

contents:
  - {src: tree/bin/fetchagent, dst: /usr/bin/fetchagent}
  - {src: tree/etc/fetchagent/fetchagent.toml, dst: /etc/fetchagent/fetchagent.toml, type: config|noreplace}
  - {dst: /etc/fetchagent, type: dir}
  - {src: tree/lib/fetchagent, dst: /usr/lib/fetchagent, type: tree}
  - {src: tree/lib/sysusers.d/*, dst: /usr/lib/sysusers.d/}
  - {src: tree/lib/tmpfiles.d/*, dst: /usr/lib/tmpfiles.d/}
  - {src: tree/share/doc/fetchagent, dst: /usr/share/doc/fetchagent, type: tree}
  - {src: tree/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: tree/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: tree/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}

  - {packager: deb, src: tree/lib/systemd/system/*.service, dst: /lib/systemd/system/}
  - {packager: deb, src: tree/lib/systemd/system/boinc-client.service.d, dst: /lib/systemd/system/boinc-client.service.d, type: tree}
  - {packager: deb, src: packaging/xsession, dst: /etc/X11/Xsession.d/36fetchagent, type: config|noreplace}
  - {packager: deb, src: tree/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/}
  - {packager: deb, src: changelog.Debian.gz, dst: /usr/share/doc/fetchagent/changelog.Debian.gz}
  - {packager: deb, src: packaging/lintian-overrides, dst: /usr/share/lintian/overrides/fetchagent}

  - {packager: rpm, src: tree/lib/systemd/system/*.service, dst: /usr/lib/systemd/system/}
  - {packager: rpm, src: tree/lib/systemd/system/boinc-client.service.d, dst: /usr/lib/systemd/system/boinc-client.service.d, type: tree}
  - {packager: rpm, src: tree/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/}

scripts:
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
  postremove: packaging/scripts/postremove

overrides:
  deb:
    depends: [libc6 (>= 2.17)]
    recommends: [ca-certificates]
    suggests: [boinc-client, pci.ids]
  rpm:
    depends: [glibc >= 2.17]
    recommends: [ca-certificates]

rpm:
  buildhost: reproducible
