EXTRA_DIST += CONTRIBUTING.md Doxyfile README.md

# Automake wants each hook under one condition in all fragments, so the condition is in variables.
if ENABLE_MANUAL
manual_built = manual/stamp
manual_installed = install-manual
manual_uninstalled = uninstall-manual
endif
all-local: $(manual_built)
install-data-local: $(manual_installed)
uninstall-local: $(manual_uninstalled)
clean-local: clean-manual
.PHONY: install-manual uninstall-manual clean-manual

# Doxygen also writes a page for each directory, enumerator and member, under names such as
# "size.3". Only those named as ours may go among the system's pages.
manual/stamp: Doxyfile $(HEADERS)
	$(AM_V_GEN)rm -rf manual && VERSION='$(VERSION)' HEADERS='$(abs_top_srcdir)/include' \
		STRICT='$(DOXYGEN_STRICT)' $(DOXYGEN) $(top_srcdir)/Doxyfile
	@find manual/man/man3 -type f ! -name 'rdma[._]*' ! -name 'bsp[._]*' -exec rm {} +
	@touch $@

install-manual: manual/stamp
	$(MKDIR_P) '$(DESTDIR)$(mandir)/man3' '$(DESTDIR)$(htmldir)/html'
	$(INSTALL_DATA) manual/man/man3/* '$(DESTDIR)$(mandir)/man3'
	$(INSTALL_DATA) manual/html/* '$(DESTDIR)$(htmldir)/html'

uninstall-manual: manual/stamp
	cd manual/man/man3 && for page in *; do rm -f '$(DESTDIR)$(mandir)/man3/'"$$page"; done
	cd manual/html && for page in *; do rm -f '$(DESTDIR)$(htmldir)/html/'"$$page"; done

clean-manual:
	rm -rf manual
