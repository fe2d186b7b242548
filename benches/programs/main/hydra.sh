# shellcheck shell=sh
# A result that is only logged, after a time stamp, on stdout and in a folder named for the date.
from_conda
runs python decay.py
printf 'rate: 0.01\nsteps: 200\n' | has_file config.yaml
has_file decay.py << 'END'
import logging
import hydra

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    logging.info("remaining %.6f", (1 - config.rate) ** config.steps)

main()
END
change_file config.yaml 's/0.01/0.02/'
figure() { awk '/remaining/ { print $NF }' stdout; }
