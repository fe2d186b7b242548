# shellcheck shell=sh
# A workflow whose jobs finish in any order, and whose only result is a file.
from_conda
runs snakemake --cores 2
has_file Snakefile << 'END'
STEP = 1

rule total:
    input: expand("parts/{size}.txt", size=[100, 200, 300])
    output: "total.txt"
    shell: "cat {input} | wc -l > {output}"

rule part:
    output: "parts/{size}.txt"
    shell: "seq 1 {STEP} {wildcards.size} > {output}"
END
change_file Snakefile 's/STEP = 1/STEP = 3/'
figure() { cat project/total.txt; }
