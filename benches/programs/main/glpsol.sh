# shellcheck shell=sh
# A transport problem, with three times the demand.
runs glpsol --math transport.mod --seed 1 -o solution.txt
has_file transport.mod << 'END'
set Places := 1..150;
param demand := 10;
param cost{Places, Places} := round(Uniform(1, 100));
var sent{Places, Places} >= 0;
minimize total: sum{i in Places, j in Places} cost[i, j] * sent[i, j];
s.t. supplied{i in Places}: sum{j in Places} sent[i, j] <= 35;
s.t. received{j in Places}: sum{i in Places} sent[i, j] >= demand;
end;
END
change_file transport.mod 's/demand := 10/demand := 30/'
figure() { awk '/^Objective/ { print $4 }' project/solution.txt; }
