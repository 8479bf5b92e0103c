EXTRA_DIST += tools/mpi-run tools/on-hosts tools/on-verbs tools/quickstart

# bspcc finds the headers and libraries from its own directory.
bin_SCRIPTS = tools/bspcc tools/bspcxx tools/bsprun
EXTRA_DIST += tools/bspcc.in tools/bsprun.in
CLEANFILES += $(bin_SCRIPTS)
from_bindir = realpath -m --relative-to='$(bindir)'
write_script = $(MKDIR_P) tools && text=`./config.status --file=-:tools/$$source.in` && \
	printf '%s\n' "$$text" | sed -e "s|%includedir%|`$(from_bindir) '$(includedir)'`|" \
	-e "s|%libdir%|`$(from_bindir) '$(libdir)'`|" >$@ && chmod +x $@
tools/bspcc tools/bspcxx: tools/bspcc.in Makefile
	$(AM_V_GEN)source=bspcc; $(write_script)
tools/bsprun: tools/bsprun.in Makefile
	$(AM_V_GEN)source=bsprun; $(write_script)
