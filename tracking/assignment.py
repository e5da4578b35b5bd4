"""Optimal assignment on a sparse graph.

Gating leaves a few pairs per track, so this is much faster than a dense solver such as SciPy's.
"""

import numpy as np

from sitecascade.core.jit import kernel_with_gil


@kernel_with_gil
def solve_assignment(
    row_starts: np.ndarray, columns: np.ndarray, match_scores: np.ndarray, column_count: int
) -> np.ndarray:
    """Return the column of each row, or -1, in the matching with the maximum total score.

    The graph is in CSR form: row `i` may take `columns[row_starts[i]:row_starts[i + 1]]`. Rows are added one by one
    along shortest augmenting paths (Jonker and Volgenant). The dummy column `column_count + i`, with score 0, leaves
    row `i` unmatched.
    """
    row_count = len(row_starts) - 1
    size = column_count + row_count
    column_duals = np.empty(size)
    row_duals = np.empty(row_count)
    distance = np.empty(size)
    row_of_column = np.empty(size, np.int64)
    predecessor = np.empty(size, np.int64)
    visited = np.empty(size, np.int64)
    match = np.empty(row_count, np.int64)
    for column in range(size):
        column_duals[column] = 0.0
        distance[column] = np.inf
        row_of_column[column] = -1
    for source in range(row_count):
        row_duals[source] = 0.0
        match[source] = -1
        row = source
        column = -1
        path_length = -np.inf
        visited_count = settled_count = 0
        while row >= 0:
            for edge in range(row_starts[row], row_starts[row + 1] + 1):
                is_dummy = edge == row_starts[row + 1]
                column = column_count + row if is_dummy else columns[edge]
                new_distance = column_duals[column] + row_duals[row] - (0.0 if is_dummy else match_scores[edge])
                if row != source:
                    new_distance = path_length + max(new_distance, 0.0)  # rounding must not reopen a settled column
                if new_distance < distance[column]:
                    if distance[column] == np.inf:
                        visited[visited_count] = column
                        visited_count += 1
                    distance[column] = new_distance
                    predecessor[column] = row
            nearest = settled_count
            for k in range(settled_count + 1, visited_count):
                if distance[visited[k]] < distance[visited[nearest]]:
                    nearest = k
            column = visited[nearest]
            visited[nearest], visited[settled_count] = visited[settled_count], column
            settled_count += 1
            path_length = distance[column]
            row = row_of_column[column]
        row_duals[source] = -path_length
        for k in range(visited_count):
            other = visited[k]
            if k < settled_count - 1:
                column_duals[other] += path_length - distance[other]
                row_duals[row_of_column[other]] -= path_length - distance[other]
            distance[other] = np.inf
        while column >= 0:
            row = predecessor[column]
            row_of_column[column] = row
            match[row], column = column, match[row]
    for row in range(row_count):
        if match[row] >= column_count:
            match[row] = -1
    return match
