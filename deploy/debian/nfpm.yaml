name: countersign
arch: ${ARCH}
version: ${VERSION}
version_schema: none
maintainer: ${MAINTAINER}
section: admin
description: |
  LLM agents that act only with consent, given in chat
  Countersign runs agents unattended. People hand out work and approve
  risky actions from Telegram or Rocket.Chat.
depends: [ca-certificates, passwd]
recommends: ["bubblewrap (>= 0.8)", poppler-utils, "pandoc (>= 2.17)", "libreoffice-impress-nogui | libreoffice-impress"]
suggests: [chromium]
contents:
  - { src: .build/stage/deb/usr, dst: /usr, type: tree }
scripts:
  postinstall: deploy/debian/postinst
  preremove: deploy/debian/prerm
  postremove: deploy/debian/postrm
