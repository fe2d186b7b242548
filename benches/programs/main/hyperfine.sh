# shellcheck shell=sh
# A command's time, printed and exported with every sample. The change makes gzip work harder.
runs hyperfine -N --runs 8 --export-json times.json 'sh compress.sh'
seq 1 400000 | has_file numbers.txt
has_file compress.sh << 'END'
gzip "-${LEVEL:-1}" < numbers.txt > /dev/null
END
change_variable LEVEL=9
takes_harmless_edits
figure() { jq '.results[0].mean' project/times.json; }
