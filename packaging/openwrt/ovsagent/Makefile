# ovsagent for OpenWrt's build system. Add this checkout's packaging/openwrt as a feed:
#
#   echo 'src-link ovsagent /path/to/ovsagent/packaging/openwrt' >>feeds.conf
#
# Nothing is compiled with OpenWrt's toolchain: `deno task package` makes the files.
include $(TOPDIR)/rules.mk

CHECKOUT:=$(realpath $(CURDIR)/../../..)
DENO?=npx -y deno@2.9.6

PKG_NAME:=ovsagent
PKG_VERSION:=$(shell cut -d '"' -f 2 '$(CHECKOUT)/src/base/version.ts')
PKG_RELEASE:=1
PKG_FILE_DEPENDS:=$(addprefix $(CHECKOUT)/,deno.json init.d luci main.ts packaging schemas scripts src)

include $(INCLUDE_DIR)/package.mk

# The runtime and its glibc are shipped as they were published.
RSTRIP:=:

define Package/ovsagent-runtime
  SECTION:=net
  CATEGORY:=Network
  TITLE:=Deno and glibc for ovsagent
  DEPENDS:=@(aarch64||x86_64)
endef

define Package/ovsagent
  SECTION:=net
  CATEGORY:=Network
  TITLE:=OVSDB server, persistent rows and flow rules
  DEPENDS:=@(aarch64||x86_64) +ovsagent-runtime
  EXTRA_DEPENDS:=ovsagent-runtime (=$(VERSION))
endef

define Package/ovsagent/conffiles
/etc/ovsagent.jsonc
endef

# Without a preinst, apk would leave the old agent running through an upgrade.
define Package/ovsagent/preinst
#!/bin/sh
[ -z "$$IPKG_INSTROOT" ] && [ "$$PKG_UPGRADE" = 1 ] && [ -x /etc/init.d/ovsagent ] || exit 0
status=$$(/usr/bin/ovsagent status --json 2>/dev/null) &&
	printf '%s\n' "$$status" >/var/run/ovsagent.baseline
/etc/init.d/ovsagent stop
exit 0
endef
Package/ovsagent-runtime/preinst=$(Package/ovsagent/preinst)

# apk runs this after OpenWrt's own script has started the service, and opkg before.
define Package/ovsagent/postinst
#!/bin/sh
[ -z "$$IPKG_INSTROOT" ] || exit 0
/etc/init.d/ovsagent upgrade show_page
[ ! -e /etc/ovsagent.jsonc.new ] || /etc/init.d/ovsagent upgrade finish_package
rm -f /var/run/ovsagent.baseline
endef

define Package/ovsagent/prerm
#!/bin/sh
[ -n "$$IPKG_INSTROOT" ] || [ "$$PKG_UPGRADE" = 1 ] || /etc/init.d/ovsagent detach || true
endef

define Build/Compile
	rm -rf $(PKG_BUILD_DIR)/dist
	cd $(CHECKOUT) && $(DENO) task package --arch $(ARCH) --no-compile --out $(PKG_BUILD_DIR)/dist
endef

define Package/ovsagent-runtime/install
	$(INSTALL_DIR) $(1)
	$(TAR) -xzf $(PKG_BUILD_DIR)/dist/split/ovsagent-runtime-*.tar.gz -C $(1)
endef

define Package/ovsagent/install
	$(INSTALL_DIR) $(1)
	$(TAR) -xzf $(PKG_BUILD_DIR)/dist/split/ovsagent-program-*.tar.gz -C $(1)
endef

$(eval $(call BuildPackage,ovsagent-runtime))
$(eval $(call BuildPackage,ovsagent))
