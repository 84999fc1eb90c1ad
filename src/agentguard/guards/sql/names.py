"""The built-in functions and pragmas that change nothing and stay inside the database."""

FUNCTIONS = frozenset(
    """
    count count_big count_if countif sum total avg min max any_value every bool_and bool_or bit_and
    bit_or bit_xor median mode stddev stddev_pop stddev_samp stdev stdevp var_pop var_samp variance
    corr covar_pop covar_samp regr_slope regr_intercept regr_r2 percentile_cont percentile_disc
    approx_count_distinct approx_quantiles array_agg string_agg group_concat listagg grouping
    row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value
    nth_value

    cast try_cast safe_cast convert try_convert coalesce nullif ifnull isnull nvl nvl2 if iff iif
    greatest least decode encode typeof pg_typeof to_char to_number to_date to_timestamp format
    printf quote quote_ident quote_literal hex unhex md5 sha1 sha2 sha256 row exists any all some

    abs sign round trunc truncate floor ceil ceiling mod div safe_divide power pow sqrt cbrt exp ln
    log log2 log10 pi sin cos tan asin acos atan atan2 degrees radians rand random width_bucket uuid
    gen_random_uuid newid

    length len char_length character_length octet_length datalength lower upper lcase ucase initcap
    trim ltrim rtrim btrim lpad rpad left right substr substring substring_index mid instr strpos
    position locate charindex patindex replace translate overlay stuff reverse repeat replicate
    space concat concat_ws split split_part starts_with ends_with contains ascii chr char unicode
    soundex like glob field find_in_set regexp_replace regexp_match regexp_matches regexp_like
    regexp_substr regexp_extract regexp_contains regexp_split_to_array regexp_split_to_table
    to_tsvector to_tsquery plainto_tsquery websearch_to_tsquery ts_rank ts_headline match similarity

    now current_date current_time current_timestamp localtime localtimestamp curdate curtime getdate
    getutcdate sysdate sysdatetime utc_timestamp clock_timestamp date time datetime timestamp
    julianday unixepoch strftime extract date_part datepart datename date_trunc datetrunc date_bin
    timestamp_trunc date_add dateadd adddate date_sub subdate datediff date_diff timediff
    timestampadd timestampdiff timestamp_add timestamp_sub timestamp_diff date_format format_date
    format_timestamp parse_date str_to_date from_unixtime unix_timestamp convert_tz timezone age
    make_date make_interval datefromparts eomonth last_day year quarter month monthname week
    yearweek weekday day dayname dayofweek dayofmonth dayofyear hour minute second

    json json_extract json_value json_query json_type json_valid json_length json_keys json_unquote
    json_contains json_object json_array json_each json_tree json_agg jsonb_agg json_object_agg
    jsonb_object_agg json_arrayagg json_objectagg json_group_array json_group_object to_json
    to_jsonb row_to_json json_build_object jsonb_build_object json_build_array jsonb_build_array
    jsonb_each jsonb_each_text json_array_length jsonb_array_length json_array_elements
    jsonb_array_elements jsonb_array_elements_text json_extract_path json_extract_path_text
    jsonb_extract_path jsonb_extract_path_text jsonb_object_keys jsonb_typeof jsonb_pretty jsonb_set
    json_set jsonb_path_query jsonb_path_exists json_extract_scalar parse_json openjson array unnest
    flatten array_length array_position array_to_string string_to_array array_append array_cat
    array_remove array_contains cardinality generate_series struct

    version sqlite_version database schema current_schema current_database current_user db_name
    changes last_insert_rowid pg_size_pretty pg_relation_size pg_total_relation_size pg_table_size
    pg_indexes_size pg_database_size obj_description col_description format_type pg_get_expr
    pg_get_indexdef pg_get_constraintdef pg_get_viewdef pragma_table_info pragma_index_list
    pragma_foreign_key_list
    """.split()  # noqa: SIM905
)

PRAGMAS_WITH_A_NAME = frozenset(
    """
    table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list
    foreign_key_check integrity_check quick_check
    """.split()  # noqa: SIM905
)
"""They read, whatever they are given."""

PRAGMAS = PRAGMAS_WITH_A_NAME.union(
    """
    database_list collation_list function_list compile_options encoding foreign_keys journal_mode
    page_count page_size freelist_count schema_version user_version application_id
    """.split()  # noqa: SIM905
)
"""They read if they are given nothing."""

LONE_STATEMENTS = frozenset(
    """
    alter backup begin break bulk checkpoint close commit continue create dbcc deallocate declare
    delete deny drop exec execute fetch go goto grant if insert kill merge open print raiserror
    readtext reconfigure restore return revert revoke rollback save set setuser shutdown truncate
    update updatetext use waitfor while writetext
    """.split()  # noqa: SIM905
)
"""SQL Server needs no `;` before these, so the parser can take one for an alias."""
