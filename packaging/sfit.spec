# Packs the files of the tarball, whose programs need no library. make-packages gives the version and their folder.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none

Name: sfit
Version: %{sfit_version}
Release: 1
Summary: Makes Slurm jobs finish
License: MIT
AutoReqProv: no
Prefix: /usr

%description
sfit stands in for sbatch, corrects each job's memory and time limits from
past jobs, and retries or migrates those that run out.

%install
mkdir -p %{buildroot}
cp -a "%{sfit_files}" %{buildroot}/usr

%files
/usr/bin/*
/usr/libexec/sfit
/usr/share/bash-completion/completions/sfit
/usr/share/doc/sfit
/usr/share/man/man?/*
/usr/share/modulefiles/sfit
/usr/share/sfit
/usr/share/systemd/user/sfit-agent.service
/usr/share/zsh/site-functions/_sfit
