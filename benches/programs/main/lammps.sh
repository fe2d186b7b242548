# shellcheck shell=sh
# A Lennard-Jones melt, with timings after its thermodynamic table, at a third of the temperature.
runs lmp -in melt.in
has_file melt.in << 'END'
units lj
lattice fcc 0.8442
region box block 0 6 0 6 0 6
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 12345
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
fix 1 all nve
thermo 100
run 500
END
change_file melt.in 's/create 3.0/create 1.0/'
figure() { awk '$1 == 500 && NF == 6 { print $2 }' stdout; }
