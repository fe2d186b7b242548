/* Leave-one-out accuracy of a nearest-neighbour classifier. K, a digit, is the number of neighbours. */

#include "bare.h"

enum { MOST_POINTS = 2000 };

static long table[3 * MOST_POINTS];

static int predict(long point, long points, int k) {
    long votes = 0, last = -1;
    for (int taken = 0; taken < k; taken++) {
        long nearest = -1;
        for (long other = 0; other < points; other++) {
            long dx = table[3 * other] - table[3 * point], dy = table[3 * other + 1] - table[3 * point + 1];
            long rank = (dx * dx + dy * dy) * MOST_POINTS + other;
            if (other != point && rank > last && (nearest < 0 || rank < nearest)) nearest = rank;
        }
        last = nearest;
        votes += table[3 * (nearest % MOST_POINTS) + 2];
    }
    return 2 * votes > k;
}

static int run(char **args, char **env) {
    int k = 5;
    for (; *env; env++)
        if ((*env)[0] == 'K' && (*env)[1] == '=' && (*env)[2] >= '1' && (*env)[2] <= '9') k = (*env)[2] - '0';
    long points = args[1] ? read_numbers(args[1], table, 3 * MOST_POINTS) / 3 : 0, right = 0;
    if (points <= k) {
        put(2, "usage: knn FILE, with more than K rows of x,y,label\n");
        return 2;
    }
    int results = call4(OPENAT, WORKING_FOLDER, (long)"results.csv", WRITE_ANEW, 0644);
    put(results, "point,predicted\n");
    for (long point = 0; point < points; point++) {
        int label = predict(point, points, k);
        right += label == table[3 * point + 2];
        put_number(results, point, 1);
        put(results, label ? ",1\n" : ",0\n");
    }
    put(1, right == points ? "accuracy 1." : "accuracy 0.");
    put_number(1, right * 10000 / points % 10000, 4);
    put(1, "\n");
    return 0;
}
