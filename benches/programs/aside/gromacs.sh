# shellcheck shell=sh
# Molecular dynamics of argon, at a third of the temperature.
runs sh -c 'gmx grompp -f argon.mdp -c argon.gro -p argon.top && gmx mdrun -nt 1 -reprod'
has_file argon.mdp << 'END'
nsteps = 1000
dt = 0.005
gen-vel = yes
gen-seed = 1
gen-temp = 300
tcoupl = v-rescale
ld-seed = 1
tc-grps = System
tau-t = 0.1
ref-t = 300
END
has_file argon.top << 'END'
[ defaults ]
1 2
[ atomtypes ]
AR 39.948 0 A 0.34 0.996
[ moleculetype ]
AR 1
[ atoms ]
1 AR 1 AR AR 1 0
[ system ]
Argon
[ molecules ]
AR 512
END
awk 'BEGIN {
    print "Argon\n512"
    for (i = 0; i < 512; i++)
        printf "%5d%-5s%5s%5d%8.3f%8.3f%8.3f\n", i + 1, "AR", "AR", i + 1, i % 8 * 0.4, int(i / 8) % 8 * 0.4, int(i / 64) * 0.4
    print "3.2 3.2 3.2"
}' | has_file argon.gro
change_file argon.mdp 's/= 300/= 100/'
figure() { awk '/Kinetic En\./ { getline; print $4 }' project/md.log; }
